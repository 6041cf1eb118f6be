#include <fmt/core.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/anelmctl/service/manager.h"
#include "tools/anelmctl/service/templates.h"
#include "tools/anelmctl/service/text.h"

namespace anelmctl::service {
namespace {

constexpr const char* kSocket = "anelm.socket";
constexpr const char* kService = "anelm.service";
constexpr const char* kGateway = "anelm-gateway.service";
constexpr std::string_view kRemedy = "see `anelmctl doctor` and `anelmctl service logs`";
constexpr int kNameInUse = 9;  // useradd's status

class Systemd final : public Manager {
 public:
  Systemd(const Machine& machine, bool system, Program program)
      : machine_(machine),
        system_(system),
        gateway_(program == Program::kGateway),
        units_(gateway_ ? std::vector<std::string>{kGateway}
                        : std::vector<std::string>{kSocket, kService}) {
    const fs::path folder = system ? machine.Path("/etc/systemd/system") : UserUnitFolder();
    layout_ = {
        .definitions = {},
        .home = system ? machine.Path("/var/lib/anelm") : machine.home(),
        .private_folder =
            system ? machine.Path("/etc/anelm") : machine.home() / ".local/state/anelm",
        .log_folder = {},
    };
    for (const std::string& unit : units_) layout_.definitions.push_back(folder / unit);
  }

  [[nodiscard]] std::string_view name() const override { return "systemd"; }
  [[nodiscard]] const Layout& layout() const override { return layout_; }
  [[nodiscard]] Program program() const override {
    return gateway_ ? Program::kGateway : Program::kDaemon;
  }
  [[nodiscard]] bool KeepsSecrets() const override { return true; }

  [[nodiscard]] std::vector<File> Render(const Job& job) const override {
    const fs::path secrets = layout_.secrets_file();
    if (gateway_) return {{layout_.definitions[0], FillUnit(kGatewayService, job, secrets)}};
    std::vector<File> files = {
        {layout_.definitions[0], FillUnit(system_ ? kSystemSocket : kUserSocket, job, secrets)},
        {layout_.definitions[1], FillUnit(system_ ? kSystemService : kUserService, job, secrets)},
    };
    if (!job.secrets.empty()) {
      files.push_back({secrets, EnvironmentFile(job.secrets), 0600, /*secret=*/true});
    }
    return files;
  }

  [[nodiscard]] Job Read() const override {
    std::string units;
    for (const fs::path& path : layout_.definitions) units += ReadFile(path).value_or("") + '\n';
    return ReadUnits(units, gateway_ ? "" : ReadFile(layout_.secrets_file()).value_or(""));
  }

  [[nodiscard]] JobState State() const override {
    const std::string socket = Show(units_.front());
    const std::string service = gateway_ ? socket : Show(kService);
    JobState state;
    state.listening = AfterPrefix(socket, "ActiveState=") == "active";
    state.pid =
        static_cast<int>(LeadingNumber(AfterPrefix(service, "MainPID=").value_or("")).value_or(0));
    for (const std::string& unit : {socket, service}) {
      const std::string_view result = AfterPrefix(unit, "Result=").value_or("failed");
      const std::optional<std::string_view> active = AfterPrefix(unit, "ActiveState=");
      // A unit is also "activating" while it waits to be restarted.
      const bool failed = active == "failed" || (active == "activating" && result != "success");
      if (state.pid == 0 && failed) state.failure = result;
    }
    return state;
  }

  void Start() override { Launch("start"); }

  void Stop() override {
    // Together, since the socket alone would start the daemon again. A unit that is not loaded
    // makes the command fail, and is stopped all the same.
    const Process stop = ForEveryUnit("stop");
    if (Run(stop).status == 0) return;
    if (const JobState state = State(); state.listening || state.pid != 0) Require(stop, kRemedy);
  }

  void Restart() override { Launch("restart"); }

  void Remove() override {
    if (Exists(layout_.definitions[0])) Require(Systemctl({"disable", units_.front()}), kRemedy);
    for (const fs::path& path : layout_.definitions) RemoveFile(path);
    Require(Systemctl({"daemon-reload"}), kRemedy);
    ForgetFailures();
  }

  [[nodiscard]] std::optional<Process> Journal(int lines, bool follow) const override {
    // The daemon's lines carry their own time.
    Process process = {{machine_.Tool("journalctl"), "--no-pager", "--output=cat",
                        fmt::format("--{}={}", system_ ? "unit" : "user-unit", units_.back()),
                        fmt::format("--lines={}", lines)}};
    if (follow) process.words.emplace_back("--follow");
    return process;
  }

  [[nodiscard]] std::string account_name() const override { return "anelm"; }

  [[nodiscard]] std::optional<Account> FindAccount() const override {
    return LookUpAccount(machine_, account_name());
  }

  void CreateAccount() override {
    const fs::path shell = machine_.FindTool("nologin");
    const auto useradd = [&](const char* group) {
      return Process{{machine_.Tool("useradd"), "--system", group, "--no-create-home", "--home-dir",
                      layout_.home, "--shell", shell.empty() ? "/bin/false" : shell.string(),
                      account_name()}};
    };
    const int status = Run(useradd("--user-group")).status;
    if (status == 0) return;
    // The group may have outlived an earlier account.
    Require(useradd(status == kNameInUse ? "--gid=anelm" : "--user-group"),
            "create the account anelm and its group yourself");
  }

 private:
  [[nodiscard]] Process Systemctl(std::vector<std::string> words) const {
    words.insert(words.begin(), {machine_.Tool("systemctl"), system_ ? "--system" : "--user"});
    return {std::move(words)};
  }

  [[nodiscard]] Process ForEveryUnit(const char* verb) const {
    Process process = Systemctl({verb});
    process.words.insert(process.words.end(), units_.begin(), units_.end());
    return process;
  }

  // The manager goes by its own XDG_CONFIG_HOME, which a shell's profile does not set.
  [[nodiscard]] fs::path UserUnitFolder() const {
    const std::string variables =
        machine_.FindTool("systemctl").empty() ? "" : Run(Systemctl({"show-environment"})).output;
    std::string_view value = AfterPrefix(variables, "XDG_CONFIG_HOME=").value_or("");
    if (value.starts_with("$'")) value.remove_prefix(1);
    const std::vector<std::string> words = UnitWords(value);
    const fs::path folder = words.empty() ? "" : words.front();
    return (folder.is_absolute() ? folder : machine_.home() / ".config") / "systemd/user";
  }

  [[nodiscard]] std::string Show(const std::string& unit) const {
    return Require(Systemctl({"show", "--property=ActiveState,MainPID,Result", unit}),
                   system_    ? "check that systemd is running"
                   : gateway_ ? "your own systemd runs only in a login session, so log in directly "
                                "(not by su), or run `anelm-gateway` yourself"
                              : "your own systemd runs only in a login session, so log in directly "
                                "(not by su), or use `sudo anelmctl service install --system`");
  }

  // A unit that has failed too often refuses to start. This fails for one that is not loaded.
  void ForgetFailures() const { Run(ForEveryUnit("reset-failed")); }

  void Launch(const char* verb) const {
    Require(Systemctl({"daemon-reload"}), kRemedy);
    Require(Systemctl({"enable", units_.front()}), kRemedy);
    ForgetFailures();
    Require(Systemctl({verb, units_.back()}), kRemedy);  // which requires any socket
  }

  const Machine& machine_;
  const bool system_;
  const bool gateway_;
  const std::vector<std::string> units_;  // the first is enabled, and the last runs the program
  Layout layout_;
};

}  // namespace

std::unique_ptr<Manager> MakeSystemd(const Machine& machine, bool system, Program program) {
  return std::make_unique<Systemd>(machine, system, program);
}

}  // namespace anelmctl::service
