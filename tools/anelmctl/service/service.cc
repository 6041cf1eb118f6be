#include "tools/anelmctl/service/service.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/service/text.h"

namespace anelmctl::service {
namespace {

using std::chrono::seconds;

anelm::Error Refusal(const std::string& message) {
  return {anelm::Code::kPermissionDenied, anelm::Reason::kPermissionDenied, message};
}

anelm::Error Occupied(const fs::path& socket, const Answer& answer) {
  if (!answer.status) {
    return IoFailure(fmt::format("another program listens on {} ({}); stop it, and try again",
                                 socket.string(), answer.error));
  }
  return IoFailure(
      fmt::format("an anelmd that this service did not start serves {}; stop it with `kill {}`, "
                  "and try again",
                  socket.string(), answer.status->pid));
}

}  // namespace

Answer Ask(const fs::path& socket, seconds patience) {
  Answer answer;
  try {
    answer.status =
        anelm::Client({.socket = socket, .reconnect_timeout = {}}).GetStatus({.timeout = patience});
    answer.connected = true;
  } catch (const anelm::Error& error) {
    answer.connected = error.reason() != anelm::Reason::kNoDaemon;
    answer.error = error.what();
    answer.may_pass = error.code() == anelm::Code::kDeadlineExceeded ||
                      (answer.connected && error.code() == anelm::Code::kUnavailable);
  }
  return answer;
}

fs::path SocketPathOf(std::string_view address) {
  const std::string_view path = AfterPrefix(address, "unix:").value_or(address);
  return path.empty() ? fs::path() : Resolved(fs::absolute(path));
}

std::unique_ptr<Service> Service::Find(const Machine& machine, bool system, Program program) {
  std::unique_ptr<Manager> manager = FindManager(machine, system, program);
  if (!manager) return nullptr;
  return std::make_unique<Service>(machine, system, std::move(manager));
}

std::unique_ptr<Service> Service::Open(const Machine& machine, const Arguments& arguments,
                                       Access access) {
  const bool system = arguments.service.system;
  if (!arguments.client.socket.empty()) {
    throw UsageError("the service listens where apps look with no settings; leave out --socket");
  }
  std::unique_ptr<Service> service = Find(machine, system);
  if (!service) {
    throw IoFailure(
        fmt::format("{}; run `anelmd` yourself or from your own supervisor, and apps will find it",
                    kNoManager));
  }
  if (system && access == Access::kChange && geteuid() != 0) {
    throw Refusal("only root can change the system's service; run this with sudo");
  }
  if (!system && machine.UnderSudo()) {
    throw Refusal("leave out sudo for your own service, or add --system for the system's");
  }
  return service;
}

Service::Service(const Machine& machine, bool system, std::unique_ptr<Manager> manager)
    : machine_(machine), system_(system), manager_(std::move(manager)) {}

std::string Service::Command(std::string_view verb) const {
  if (gateway()) return fmt::format("`anelmctl service gateway {}`", verb);
  return system_ ? fmt::format("`sudo anelmctl service {} --system`", verb)
                 : fmt::format("`anelmctl service {}`", verb);
}

fs::path Service::Socket() const {
  const std::vector<fs::path> sockets = machine_.Sockets();
  return system_ ? sockets.back() : sockets.front();
}

bool Service::Installed() const { return std::ranges::any_of(layout().definitions, Exists); }

void Service::RequireInstalled() const {
  if (Installed()) return;
  if (gateway()) throw IoFailure("the gateway is not installed; run " + Command("install"));
  const bool other = Find(machine_, !system_)->Installed();
  const char* hint = system_ ? "leave out --system for your own, or " : "add --system for it, or ";
  throw IoFailure(fmt::format(
      "{} service is not installed{}; {}run {}", system_ ? "the system's" : "your",
      other && !system_ ? ", but the system's is" : "", other ? hint : "", Command("install")));
}

int64_t Service::Format() const {
  constexpr std::string_view kMark = "anelm service format ";
  int64_t newest = 0;
  for (const fs::path& path : layout().definitions) {
    const std::string text = ReadFile(path).value_or("");
    if (const size_t at = text.find(kMark); at != std::string::npos) {
      newest = std::max(newest, LeadingNumber(text.substr(at + kMark.size())).value_or(0));
    }
  }
  return newest;
}

void Service::RequireKnownFormat() const {
  if (Format() <= kJobFormat) return;
  throw IoFailure(fmt::format("a newer anelmctl wrote {}; use that one, or upgrade this one",
                              layout().definitions.back().string()));
}

bool Service::MatchesTemplate() const {
  return std::ranges::all_of(manager_->Render(manager_->Read()), [](const File& file) {
    return file.secret || ReadFile(file.path) == file.text;
  });
}

void Service::RequireProgram(const Job& job) const {
  if (IsProgram(job.program)) return;
  throw IoFailure(fmt::format("the service's program '{}' is missing; run {}", job.program.string(),
                              Command("install")));
}

void Service::PrepareFolders() const {
  const std::optional<Account> account = system_ ? manager_->FindAccount() : std::nullopt;
  for (const fs::path& folder : {layout().home, layout().log_folder}) {
    if (folder.empty()) continue;
    MakeFolder(folder, 0700);
    if (account) SetOwner(folder, *account);
  }
}

Settings Service::SettingsOf(const Job& job) const {
  Variables variables = job.AllVariables();
  variables.emplace("HOME", layout().home);  // as both managers do
  const bool as_account = system_ && geteuid() == 0;
  return CheckSettings(job.program, variables, as_account ? manager_->FindAccount() : std::nullopt);
}

void Service::AwaitDaemon() const {
  const fs::path socket = manager_->Read().socket;
  Answer answer;
  std::string failure;
  WaitUntil(seconds(60), [&] {
    answer = Ask(socket, seconds(2));
    if (!answer.status) failure = manager_->State().failure;
    return answer.status || !failure.empty();
  });
  if (!answer.status) {
    throw IoFailure(fmt::format("anelmd did not start ({}); {} says why",
                                failure.empty() ? answer.error : failure, Command("logs")));
  }
  if (answer.status->activated_by.empty()) throw Occupied(socket, answer);
}

void RequireFreeSocket(const JobState& state, const fs::path& socket) {
  // Asking would wake an idle service, and wait for one that is stopping.
  if (state.listening || state.pid != 0) return;
  // A manager would take the path from it, and leave it running out of reach.
  if (const Answer answer = Ask(socket, seconds(5)); answer.connected) {
    throw Occupied(socket, answer);
  }
}

void AnnounceStop(const JobState& state, Console& console) {
  if (state.pid == 0) return;
  console.Note(
      fmt::format("Stopping anelmd (pid {}) once its replies have finished. Sessions that are held "
                  "only in memory will end; persistent ones are kept.",
                  state.pid));
}

int64_t ExitTimeoutFor(const Settings& settings) { return settings.stop_grace + 15; }

std::vector<fs::path> WritableFor(const Settings& settings, const Layout& layout) {
  std::vector<fs::path> folders;
  for (const fs::path& folder :
       {settings.state_dir, settings.hub_cache, settings.log_file.parent_path()}) {
    if (!folder.empty() && !IsWithin(folder, layout.home)) folders.push_back(folder);
  }
  return folders;
}

}  // namespace anelmctl::service
