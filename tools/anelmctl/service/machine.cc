#include "tools/anelmctl/service/machine.h"

#include <fmt/core.h>
#include <unistd.h>

#include "client/cpp/platform.h"
#include "tools/anelmctl/failure.h"

namespace anelmctl::service {

Machine::Machine() : variables_(OwnVariables()), home_(anelm::internal::HomeFolder()) {
  if (!home_.is_absolute()) throw BadInput("this user has no home folder; set HOME to a full path");
  const std::string root = ValueOf(variables_, "ANELM_SERVICE_ROOT");
  root_ = fs::absolute(root.empty() ? "/" : root);
}

fs::path Machine::Path(const fs::path& absolute) const { return root_ / absolute.relative_path(); }

fs::path Machine::FindTool(std::string_view name) const {
  // The last is NixOS's.
  for (const char* folder :
       {"/usr/bin", "/bin", "/usr/sbin", "/sbin", "/run/current-system/sw/bin"}) {
    if (fs::path path = Path(folder) / name; IsProgram(path)) return path;
  }
  return {};
}

fs::path Machine::Tool(std::string_view name) const {
  if (fs::path path = FindTool(name); !path.empty()) return path;
  throw IoFailure(fmt::format("there is no {} in {} or beside it; install it, and try again", name,
                              Path("/usr/bin").string()));
}

std::vector<fs::path> Machine::Sockets() const {
  const std::vector<std::string> defaults = anelm::internal::DefaultSockets();
  std::vector<fs::path> sockets(defaults.begin(), defaults.end());
  sockets.back() = Path(sockets.back());
  return sockets;
}

bool Machine::UnderSudo() const {
  const std::string uid = ValueOf(variables_, "SUDO_UID");
  return geteuid() == 0 && !uid.empty() && uid != "0";
}

}  // namespace anelmctl::service
