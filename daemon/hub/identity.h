#pragma once

#include <filesystem>
#include <string>

#include "daemon/base/status.h"
#include "daemon/hub/hub.h"

// Two ways to tell whether a model's files are the ones seen before.
namespace anelmd {

// Errs towards "changed", and reads no weights. A Hub snapshot never changes; a folder is known by
// the sizes and times of the files that we use.
std::string IdentityOf(const ModelLocation& location);

// Goes by content, so it survives `touch` or a copy back from a backup. Of a weights file over
// 16 MiB it reads the first MiB and 1,024 evenly spread blocks: training changes those, but an edit
// of a few values may not. Pins store it, so the recipe must never change.
absl::StatusOr<std::string> FingerprintOf(const std::filesystem::path& folder);

}  // namespace anelmd
