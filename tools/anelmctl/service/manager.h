#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/anelmctl/service/job.h"
#include "tools/anelmctl/service/machine.h"

namespace anelmctl::service {

// What a job runs. The daemon is started on demand, through a socket that the manager holds. The
// gateway has no such socket: it runs from login on, and is never the system's.
enum class Program : uint8_t { kDaemon, kGateway };

// Where a service keeps things.
struct Layout {
  std::vector<fs::path> definitions;  // the plist, or the units
  fs::path home;
  fs::path private_folder;  // for a token or a password
  fs::path log_folder;      // empty if the manager keeps the log

  [[nodiscard]] fs::path token_file() const { return private_folder / "service-token"; }
  [[nodiscard]] fs::path secrets_file() const { return private_folder / "service.env"; }
  [[nodiscard]] fs::path log_file() const { return log_folder / "anelmd.log"; }
  // What the daemon says before its log is open.
  [[nodiscard]] fs::path error_log() const { return log_folder / "stderr.log"; }
  [[nodiscard]] fs::path gateway_log() const { return log_folder / "gateway.log"; }
};

struct JobState {
  bool listening = false;  // the manager holds the socket, or has the gateway's job loaded
  int pid = 0;             // of the program, if it runs
  std::string failure;     // how its last run ended, if badly and none has begun since
};

// One job under launchd or systemd, for this user or for the system. Failures throw anelm::Error.
class Manager {
 public:
  virtual ~Manager() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual const Layout& layout() const = 0;
  [[nodiscard]] virtual Program program() const = 0;

  // Whether a job can be given a variable that other users cannot see.
  [[nodiscard]] virtual bool KeepsSecrets() const = 0;

  // The files that define `job`, and the job that the files on disk define.
  [[nodiscard]] virtual std::vector<File> Render(const Job& job) const = 0;
  [[nodiscard]] virtual Job Read() const = 0;

  // Throws if the manager cannot be reached. Never starts the daemon.
  [[nodiscard]] virtual JobState State() const = 0;

  // Opens the socket and starts the daemon, unless they are. The socket also opens at each login
  // or boot.
  virtual void Start() = 0;

  // These two let replies finish, and return when the old daemon has ended. Stop() closes the
  // socket, while Restart() keeps it open so that new clients only wait.
  virtual void Stop() = 0;
  virtual void Restart() = 0;

  // Deletes the definitions of a job that has stopped.
  virtual void Remove() = 0;

  // A command that prints the manager's own log of the job; nothing if it keeps none.
  [[nodiscard]] virtual std::optional<Process> Journal(int lines, bool follow) const = 0;

  // The account that the system's service runs as.
  [[nodiscard]] virtual std::optional<Account> FindAccount() const = 0;
  virtual void CreateAccount() = 0;
  [[nodiscard]] virtual std::string account_name() const = 0;
};

// `machine` must outlive these. FindManager() returns null if the machine has neither.
std::unique_ptr<Manager> FindManager(const Machine& machine, bool system, Program program);
std::unique_ptr<Manager> MakeLaunchd(const Machine& machine, bool system, Program program);
std::unique_ptr<Manager> MakeSystemd(const Machine& machine, bool system, Program program);

std::optional<Account> LookUpAccount(const Machine& machine, const std::string& name);

// Polls until `done`. False if `patience` runs out first.
bool WaitUntil(std::chrono::seconds patience, const std::function<bool()>& done);

}  // namespace anelmctl::service
