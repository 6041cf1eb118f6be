#include <fmt/core.h>
#include <unistd.h>

#include <set>
#include <utility>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/service/manager.h"
#include "tools/anelmctl/service/templates.h"
#include "tools/anelmctl/service/text.h"

namespace anelmctl::service {
namespace {

using std::chrono::seconds;

constexpr std::string_view kRemedy = "`anelmctl doctor` may find the cause";
constexpr int kNoSuchService = 113;
// launchd is reported to cut a longer ExitTimeOut to this.
constexpr seconds kLongestExitTimeout(60);
// The ids that macOS leaves for other makers' service accounts.
constexpr int kFirstRoleId = 450;
constexpr int kLastRoleId = 499;

class Launchd final : public Manager {
 public:
  Launchd(const Machine& machine, bool system, Program program)
      : machine_(machine),
        system_(system),
        gateway_(program == Program::kGateway),
        domain_(system ? "system" : fmt::format("gui/{}", geteuid())),
        target_(fmt::format("{}/{}", domain_, label())) {
    const fs::path library = system ? machine.Path("/Library") : machine.home() / "Library";
    const fs::path jobs = library / (system ? "LaunchDaemons" : "LaunchAgents");
    layout_ = {
        .definitions = {jobs / fmt::format("{}.plist", label())},
        .home = system ? machine.Path("/var/db/anelm") : machine.home(),
        .private_folder =
            system ? machine.Path("/etc/anelm") : library / "Application Support/anelm",
        .log_folder = library / "Logs/anelm",
    };
  }

  [[nodiscard]] std::string_view name() const override { return "launchd"; }
  [[nodiscard]] const Layout& layout() const override { return layout_; }
  [[nodiscard]] Program program() const override {
    return gateway_ ? Program::kGateway : Program::kDaemon;
  }

  // Anyone may print a job of the system domain, with its variables.
  [[nodiscard]] bool KeepsSecrets() const override { return !system_; }

  [[nodiscard]] std::vector<File> Render(const Job& job) const override {
    if (gateway_) return {{plist(), FillPlist(kGatewayPlist, job, layout_.gateway_log()), 0600}};
    return {{.path = plist(),
             .text = FillPlist(system_ ? kDaemonPlist : kAgentPlist, job, layout_.error_log()),
             .mode = static_cast<mode_t>(system_ ? 0644 : 0600)}};
  }

  [[nodiscard]] Job Read() const override { return ReadPlist(ReadFile(plist()).value_or("")); }

  [[nodiscard]] JobState State() const override {
    const Exit printed = Run(Launchctl({"print", target_}));
    if (printed.status == kNoSuchService) return {};
    if (printed.status != 0) {
      throw IoFailure(fmt::format(
          "cannot ask launchd about {} ({}); {}", domain_, Trimmed(printed.output),
          system_    ? "try again with sudo"
          : gateway_ ? "a LaunchAgent needs you logged in at the Mac's screen, so log in there, or "
                       "run `anelm-gateway` yourself"
                     : "a LaunchAgent needs you logged in at the Mac's screen, so log in there, or "
                       "use `sudo anelmctl service install --system`"));
    }
    // Apple promises nothing of this text, but has no other way to ask about any domain.
    const auto field = [&](std::string_view key) {
      return AfterPrefix(printed.output, fmt::format("\t{} = ", key)).value_or("");
    };
    JobState state;
    state.listening = true;
    state.pid = static_cast<int>(LeadingNumber(field("pid")).value_or(0));
    if (state.pid != 0) return state;
    if (const int64_t code = LeadingNumber(field("last exit code")).value_or(0); code != 0) {
      state.failure = fmt::format("exit status {}", code);
    } else {
      state.failure = field("last terminating signal");
    }
    return state;
  }

  void Start() override {
    if (!State().listening) {
      // launchd is not known to make a socket's folder.
      if (!gateway_) MakeFolder(Read().socket.parent_path(), system_ ? 0755 : 0700);
      // A job that was once disabled stays so, and cannot be loaded.
      Require(Launchctl({"enable", target_}), kRemedy);
      // A label may stay taken for some seconds after its job has gone.
      const Process bootstrap = Launchctl({"bootstrap", domain_, plist()});
      const auto loaded = [&] { return Run(bootstrap).status == 0; };
      if (!stopped_ || !WaitUntil(seconds(15), loaded)) Require(bootstrap, kRemedy);
    }
    Require(Launchctl({"kickstart", target_}), kRemedy);
  }

  void Stop() override {
    const JobState state = State();
    if (!state.listening) return;
    if (state.pid != 0 && ExitTimeout() > kLongestExitTimeout) Terminate(state.pid);
    // It may return, even with an error, while the daemon is still finishing replies.
    const Exit exit = Run(Launchctl({"bootout", target_}));
    if (!WaitUntil(2 * kLongestExitTimeout, [this] { return !State().listening; })) {
      throw IoFailure(fmt::format("launchd has not unloaded {} ({}); try again, or restart the Mac",
                                  target_, Trimmed(exit.output)));
    }
    stopped_ = true;
  }

  void Restart() override {
    // `kickstart -k` promises no grace, so it is only for a daemon that has hung.
    if (const int pid = State().pid; pid != 0 && !Terminate(pid)) {
      Require(Launchctl({"kickstart", "-k", target_}), kRemedy);
    }
    Start();
  }

  void Remove() override { RemoveFile(plist()); }

  [[nodiscard]] std::optional<Process> Journal(int /*lines*/, bool /*follow*/) const override {
    return std::nullopt;
  }

  [[nodiscard]] std::string account_name() const override { return "_anelm"; }

  [[nodiscard]] std::optional<Account> FindAccount() const override {
    return LookUpAccount(machine_, account_name());
  }

  void CreateAccount() override {
    const std::string groups = Dscl({"-list", "/Groups", "PrimaryGroupID"});
    const std::string uid = std::to_string(FreeId(Dscl({"-list", "/Users", "UniqueID"}) + groups));
    const std::string gid(AfterPrefix(groups, account_name() + ' ').value_or(uid));
    Dscl({"-create", "/Groups/" + account_name(), "PrimaryGroupID", gid});
    // The id comes last: without one the account is not found, and a second try completes it.
    const std::pair<const char*, std::string> attributes[] = {{"RealName", "anelm service"},
                                                              {"Password", "*"},
                                                              {"UserShell", "/usr/bin/false"},
                                                              {"NFSHomeDirectory", layout_.home},
                                                              {"IsHidden", "1"},
                                                              {"PrimaryGroupID", gid},
                                                              {"UniqueID", uid}};
    for (const auto& [key, value] : attributes) {
      Dscl({"-create", "/Users/" + account_name(), key, value});
    }
  }

 private:
  [[nodiscard]] std::string_view label() const {
    return gateway_ ? "org.anelm.gateway" : "org.anelm.anelmd";
  }
  [[nodiscard]] const fs::path& plist() const { return layout_.definitions.front(); }

  [[nodiscard]] Process Launchctl(std::vector<std::string> words) const {
    words.insert(words.begin(), machine_.Tool("launchctl"));
    return {std::move(words)};
  }

  std::string Dscl(std::vector<std::string> words) {
    words.insert(words.begin(), {machine_.Tool("dscl"), "."});
    return Require({std::move(words)}, "create the account _anelm and its group yourself");
  }

  // `listing` has a name and an id on each line.
  static int FreeId(std::string_view listing) {
    std::set<int64_t> taken;
    for (const std::string_view line : Split(listing, '\n')) {
      taken.insert(LeadingNumber(line.substr(line.rfind(' ') + 1)).value_or(0));
    }
    for (int id = kFirstRoleId; id <= kLastRoleId; ++id) {
      if (!taken.contains(id)) return id;
    }
    throw IoFailure(
        fmt::format("every id from {} to {} is taken; create the account _anelm and its group "
                    "yourself",
                    kFirstRoleId, kLastRoleId));
  }

  [[nodiscard]] seconds ExitTimeout() const { return seconds(Read().exit_timeout); }

  // launchd follows this signal with no other. False if the daemon outlasts its time.
  bool Terminate(int pid) {
    Run(Launchctl({"kill", "SIGTERM", target_}));  // fails if it has just ended by itself
    return WaitUntil(ExitTimeout() > seconds(0) ? ExitTimeout() : kLongestExitTimeout,
                     [&] { return State().pid != pid; });
  }

  const Machine& machine_;
  const bool system_;
  const bool gateway_;
  const std::string domain_;
  const std::string target_;
  Layout layout_;
  bool stopped_ = false;  // by this object
};

}  // namespace

std::unique_ptr<Manager> MakeLaunchd(const Machine& machine, bool system, Program program) {
  return std::make_unique<Launchd>(machine, system, program);
}

}  // namespace anelmctl::service
