#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/service/manager.h"
#include "tools/anelmctl/service/program.h"

namespace anelmctl::service {

// What is behind a socket.
struct Answer {
  bool connected = false;
  std::optional<anelm::DaemonStatus> status;
  std::string error;      // why there is no status
  bool may_pass = false;  // whether to ask again
};

// Starts the daemon, if a manager holds the socket.
Answer Ask(const fs::path& socket, std::chrono::seconds patience);

// The file that an address such as unix:/path names, with its links followed.
fs::path SocketPathOf(std::string_view address);

// The user's service or the system's, or the user's gateway, installed or not.
// Failures throw anelm::Error.
class Service {
 public:
  // Null if the machine has no manager. `machine` must outlive it.
  static std::unique_ptr<Service> Find(const Machine& machine, bool system,
                                       Program program = Program::kDaemon);

  // For a command: refuses a machine without a manager, and the wrong user or flags.
  enum class Access : uint8_t { kRead, kChange };
  static std::unique_ptr<Service> Open(const Machine& machine, const Arguments& arguments,
                                       Access access);

  Service(const Machine& machine, bool system, std::unique_ptr<Manager> manager);

  [[nodiscard]] const Machine& machine() const { return machine_; }
  [[nodiscard]] bool system() const { return system_; }
  [[nodiscard]] bool gateway() const { return manager_->program() == Program::kGateway; }
  [[nodiscard]] Manager& manager() const { return *manager_; }
  [[nodiscard]] const Layout& layout() const { return manager_->layout(); }

  // Such as "`sudo anelmctl service start --system`".
  [[nodiscard]] std::string Command(std::string_view verb) const;

  // Where SDKs look for the daemon.
  [[nodiscard]] fs::path Socket() const;

  [[nodiscard]] bool Installed() const;
  void RequireInstalled() const;

  // The newest format that its files name; 0 if they name none.
  [[nodiscard]] int64_t Format() const;
  void RequireKnownFormat() const;

  // Whether its files are just what this anelmctl would write for the job that they define.
  [[nodiscard]] bool MatchesTemplate() const;

  void RequireProgram(const Job& job) const;

  // Makes the folders that the manager expects to find: the log's, and the account's home.
  void PrepareFolders() const;

  // The settings that the daemon would run with. Only root can ask as the service's account.
  [[nodiscard]] Settings SettingsOf(const Job& job) const;

  // Returns when the manager's daemon answers.
  void AwaitDaemon() const;

 private:
  const Machine& machine_;
  const bool system_;
  const std::unique_ptr<Manager> manager_;
};

inline constexpr std::string_view kNoManager =
    "this machine runs neither launchd nor systemd, as is usual in a container";

// How a job gets a log where the manager keeps none. It would override the config file's log_file.
inline constexpr char kLogVariable[] = "ANELM_LOG_FILE";

// Refuses if something other than the manager holds the socket.
void RequireFreeSocket(const JobState& state, const fs::path& socket);

// Says what stopping the daemon will do, if it runs.
void AnnounceStop(const JobState& state, Console& console);

// The time-out that leaves the daemon room to finish replies, and then to save its state.
int64_t ExitTimeoutFor(const Settings& settings);

// The folders outside its home that the system's service must write to.
std::vector<fs::path> WritableFor(const Settings& settings, const Layout& layout);

struct Summary {
  std::string_view state;  // part of the JSON output
  std::string meaning;

  [[nodiscard]] std::string Text() const;
};
Summary Summarise(const Service& service, const JobState& state);

void PrintLog(const Service& service, const ServiceOptions& options, Console& console);

// Prints the service's state, and returns whether it takes requests.
bool PrintStatus(const Service& service, Console& console, std::optional<bool> changed = {});

}  // namespace anelmctl::service
