#pragma once

#include <string_view>
#include <vector>

#include "tools/anelmctl/service/process.h"

namespace anelmctl::service {

// The machine as this shell sees it. ANELM_SERVICE_ROOT puts every system path, tools included,
// under another folder, so that a test cannot reach the real ones.
class Machine {
 public:
  // Throws anelm::Error if the user has no home folder.
  Machine();

  [[nodiscard]] const Variables& variables() const { return variables_; }
  [[nodiscard]] const fs::path& home() const { return home_; }

  // Where a system path such as /etc really is.
  [[nodiscard]] fs::path Path(const fs::path& absolute) const;

  // A program of the system's. PATH plays no part, since these run as root. FindTool() returns an
  // empty path if there is none, and Tool() throws.
  [[nodiscard]] fs::path FindTool(std::string_view name) const;
  [[nodiscard]] fs::path Tool(std::string_view name) const;

  // Where SDKs look for a daemon, in order. The last is the system's.
  [[nodiscard]] std::vector<fs::path> Sockets() const;

  [[nodiscard]] bool UnderSudo() const;

 private:
  Variables variables_;
  fs::path home_;
  fs::path root_;
};

}  // namespace anelmctl::service
