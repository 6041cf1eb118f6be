#pragma once

#include <optional>

#include "tools/anelmctl/service/machine.h"

namespace anelmctl::service {

// The folder that macOS keeps from background jobs and that holds `path` or a link on the way to
// it, such as ~/Documents. A terminal has usually been granted these, so a daemon that works by
// hand can fail or hang under launchd.
std::optional<fs::path> ProtectedFolderOf(const Machine& machine, const fs::path& path);

}  // namespace anelmctl::service
