#include "tools/anelmctl/service/manager.h"

#include <algorithm>
#include <thread>

#include "tools/anelmctl/service/text.h"

namespace anelmctl::service {

std::unique_ptr<Manager> FindManager(const Machine& machine, bool system, Program program) {
  if (!machine.FindTool("launchctl").empty()) return MakeLaunchd(machine, system, program);
  // As sd_booted(3) does: a container often has systemctl, and no systemd.
  if (Exists(machine.Path("/run/systemd/system"))) return MakeSystemd(machine, system, program);
  return nullptr;
}

std::optional<Account> LookUpAccount(const Machine& machine, const std::string& name) {
  const auto ask = [&](const char* flag) -> std::optional<int64_t> {
    const Exit exit = Run({{machine.Tool("id"), flag, name}});
    return exit.status == 0 ? LeadingNumber(exit.output) : std::nullopt;
  };
  const std::optional<int64_t> uid = ask("-u");
  const std::optional<int64_t> gid = uid ? ask("-g") : std::nullopt;
  if (!gid) return std::nullopt;
  return Account{static_cast<uid_t>(*uid), static_cast<gid_t>(*gid)};
}

bool WaitUntil(std::chrono::seconds patience, const std::function<bool()>& done) {
  using std::chrono::milliseconds;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (milliseconds pause(10); !done(); pause = std::min(2 * pause, milliseconds(250))) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace anelmctl::service
