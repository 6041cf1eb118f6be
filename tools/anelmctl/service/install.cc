#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/service/definitions.h"
#include "tools/anelmctl/service/recording.h"
#include "tools/anelmctl/service/service.h"

namespace anelmctl::service {
namespace {

constexpr size_t kMaxSocketBytes = 103;

constexpr std::string_view kFirstConfig =
    "# Settings for the system's anelm service; `anelmd --help` lists them.\n"
    "# After a change, run `sudo anelmctl service restart --system`.\n";

// What an install would write.
struct Plan {
  Job job;
  std::string token;
  std::vector<std::string> notes;
};

fs::path SystemConfig(const Service& service) {
  return service.layout().private_folder / "config.toml";
}

// All but what depends on the settings. Touches nothing.
Plan Draft(const Service& service, const ServiceOptions& options) {
  const Variables& shell = service.machine().variables();
  const Layout& layout = service.layout();
  const Recording recording = Record(shell, service.system(), service.manager().KeepsSecrets());
  Plan plan = {.job = {}, .token = recording.token, .notes = recording.notes};
  Job& job = plan.job;
  job.program = FindProgram("anelmd", options.invoked_as, shell);
  job.socket = service.Socket();
  job.variables = recording.variables;
  job.secrets = recording.secrets;
  job.variables["ANELM_SOCKET"] = job.socket;
  if (!plan.token.empty()) job.variables["HF_TOKEN_PATH"] = layout.token_file();
  if (service.system()) {
    job.variables["HOME"] = layout.home;
    job.variables["ANELM_CONFIG"] = SystemConfig(service);
    job.variables["ANELM_STATE_DIR"] = layout.home / "state";
    job.variables["XDG_CACHE_HOME"] = layout.home / "cache";
  }

  RequirePlainText("anelmd's path", job.program);
  RequirePlainText("the home folder's path", layout.home);
  for (const auto& [name, value] : job.AllVariables()) RequirePlainText(name, value);
  if (job.socket.native().size() > kMaxSocketBytes) {
    throw BadInput(
        fmt::format("the socket's path {} has more than {} bytes; use the system's service, or run "
                    "`anelmd` yourself with a shorter ANELM_SOCKET",
                    job.socket.string(), kMaxSocketBytes));
  }
  return plan;
}

void ApplySettings(const Service& service, const Settings& settings, Job& job) {
  job.exit_timeout = ExitTimeoutFor(settings);
  if (settings.log_file.empty() && !service.layout().log_folder.empty()) {
    job.variables[kLogVariable] = service.layout().log_file();
  }
  if (service.system()) job.writable = WritableFor(settings, service.layout());
  for (const fs::path& folder : job.writable) RequirePlainText("a configured folder", folder);
}

std::vector<File> FilesOf(const Service& service, const Plan& plan) {
  std::vector<File> files = service.manager().Render(plan.job);
  if (!plan.token.empty()) {
    files.push_back({service.layout().token_file(), plan.token + '\n', 0600, /*secret=*/true});
  }
  return files;
}

void Print(const Service& service, Plan plan, Console& console) {
  Job trial = plan.job;
  if (service.system() && access(SystemConfig(service).c_str(), R_OK) != 0) {
    trial.variables["ANELM_CONFIG"] = "/dev/null";
  }
  ApplySettings(service, service.SettingsOf(trial), plan.job);
  for (auto& [name, value] : plan.job.secrets) value = WithoutPassword(value);
  PrintFiles(FilesOf(service, plan), console);
}

void PrepareAccount(const Service& service) {
  Manager& manager = service.manager();
  std::optional<Account> account = manager.FindAccount();
  if (!account) {
    manager.CreateAccount();
    // The system may remember for a moment that there was none.
    WaitUntil(std::chrono::seconds(10),
              [&] { return (account = manager.FindAccount()).has_value(); });
  }
  if (!account) {
    throw IoFailure(
        fmt::format("the new account {} cannot be found yet; try again", manager.account_name()));
  }
  // It may come to hold a token, so only root and the service may read it.
  if (const fs::path config = SystemConfig(service); !Exists(config)) {
    MakeFolder(config.parent_path(), 0755);
    WriteFile({config, std::string(kFirstConfig), 0640});
    SetOwner(config, {0, account->gid});
  }
}

// Also removes the secrets that `files` no longer has.
void WriteFiles(const Service& service, const std::vector<File>& files) {
  for (const File& file : files) {
    MakeFolder(file.path.parent_path(), file.secret && !service.system() ? 0700 : 0755);
    WriteFile(file);
  }
  for (const fs::path& path : {service.layout().token_file(), service.layout().secrets_file()}) {
    if (std::ranges::find(files, path, &File::path) == files.end()) RemoveFile(path);
  }
}

// Whether the daemon that runs is another than the one on disk.
bool IsOutdated(const JobState& state, const Job& job) {
  if (state.pid == 0) return false;
  const std::optional<anelm::DaemonStatus> daemon = Ask(job.socket, std::chrono::seconds(5)).status;
  return daemon && (daemon->version != VersionOf(job.program) ||
                    Resolved(daemon->executable) != Resolved(job.program));
}

void Explain(const Service& service, const Plan& plan, const Job& before, const Settings& settings,
             Console& console) {
  const auto names = [&](const Variables& in, const Variables& not_in) {
    std::vector<std::string> list;
    for (const auto& [name, value] : in) {
      if (IsRecordable(name, service.system()) && !not_in.contains(name)) list.push_back(name);
    }
    return fmt::format("{}", fmt::join(list, ", "));
  };
  const Variables now = plan.job.AllVariables();
  if (const std::string list = names(now, {}); !list.empty()) {
    console.Note(fmt::format("Recorded from this shell: {}.", list));
  }
  if (const std::string list = names(before.AllVariables(), now); !list.empty()) {
    console.Note(fmt::format("No longer recorded, since this shell lacks them: {}.", list));
  }
  if (!plan.token.empty()) {
    console.Note(fmt::format("HF_TOKEN is kept in {}, which only you can read.",
                             service.layout().token_file().string()));
  }
  for (const std::string& note : plan.notes) console.Note(note + '.');

  const std::string chosen = ValueOf(service.machine().variables(), "ANELM_SOCKET");
  if (!chosen.empty() && SocketPathOf(chosen) != Resolved(plan.job.socket)) {
    console.Note(fmt::format("ANELM_SOCKET sends this shell's apps to {}; unset it.", chosen));
  }
  for (const fs::path& path : {plan.job.program, settings.state_dir, settings.hub_cache}) {
    NoteIfProtected(service, path, console);
  }
}

// What the service leaves behind, by what it is.
Rows DataOf(const Service& service) {
  Settings settings;
  try {
    settings = service.SettingsOf(service.manager().Read());
  } catch (const anelm::Error&) {
    // A broken service must still be removable.
    settings.state_dir = service.system() ? service.layout().home : service.layout().private_folder;
  }
  Rows rows = {{"state", settings.state_dir},
               {"models", settings.hub_cache},
               {"config", settings.config_file},
               {"logs", service.layout().log_folder}};
  std::erase_if(rows, [](const auto& row) { return !Exists(row[1]); });
  if (service.system() && service.manager().FindAccount()) {
    rows.push_back({"account", service.manager().account_name()});
  }
  return rows;
}

}  // namespace

int Install(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const ServiceOptions& options = arguments.service;
  const Machine machine;
  if (options.print) {
    const Service service = ServiceToPrint(machine, options.system, Program::kDaemon);
    Print(service, Draft(service, options), console);
    return 0;
  }

  const auto service = Service::Open(machine, arguments, Service::Access::kChange);
  Manager& manager = service->manager();
  service->RequireKnownFormat();
  const JobState state = manager.State();
  Plan plan = Draft(*service, options);
  RequireFreeSocket(state, plan.job.socket);
  if (service->system()) PrepareAccount(*service);
  service->PrepareFolders();
  const Settings settings = service->SettingsOf(plan.job);
  ApplySettings(*service, settings, plan.job);
  Explain(*service, plan, manager.Read(), settings, console);

  const std::vector<File> files = FilesOf(*service, plan);
  const bool changed = !std::ranges::all_of(files, IsWritten);
  if (changed) {
    // Written first, so that a full disk leaves the daemon running. Managers keep what they read.
    BackUp(*service, console);
    WriteFiles(*service, files);
  }
  // Only a new start binds a socket that someone has deleted.
  if (changed || (state.listening && !Exists(plan.job.socket))) {
    AnnounceStop(state, console);
    manager.Stop();
    manager.Start();
  } else if (IsOutdated(state, plan.job)) {
    AnnounceStop(state, console);
    manager.Restart();  // so that no app finds the socket closed in an upgrade
  } else {
    manager.Start();
  }
  service->AwaitDaemon();
  PrintStatus(*service, console, changed);
  return 0;
}

int Uninstall(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  const auto service = Service::Open(machine, arguments, Service::Access::kChange);
  service->RequireKnownFormat();
  const JobState state = service->manager().State();
  const bool present = service->Installed() || state.listening || state.pid != 0;
  Rows kept;
  if (present) {
    kept = DataOf(*service);
    AnnounceStop(state, console);
    service->manager().Stop();
    BackUp(*service, console);
    service->manager().Remove();
    WriteFiles(*service, {});
  }
  if (const auto gateway = Service::Find(machine, /*system=*/false, Program::kGateway);
      !service->system() && gateway->Installed()) {
    console.Note(fmt::format("The gateway stays until {}.", gateway->Command("uninstall")));
  }
  if (console.json()) {
    Json places = Json::Object({});
    for (const auto& row : kept) places.Set(row[0], row[1]);
    console.PrintLine(Json::Object({{"changed", present}, {"kept", places}}).Dump());
  } else if (!present) {
    console.PrintLine("The service is not installed.");
  } else {
    console.PrintLine(kept.empty() ? "The service is removed." : "The service is removed. Kept:");
    console.Print(Table(kept));
  }
  return 0;
}

}  // namespace anelmctl::service
