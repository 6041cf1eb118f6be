#include "tools/anelmctl/service/gateway.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/service/definitions.h"
#include "tools/anelmctl/service/port.h"
#include "tools/anelmctl/service/service.h"
#include "tools/anelmctl/service/text.h"

namespace anelmctl::service::gateway {
namespace {

using anelm_tools::kKeyFileVariable;
using anelm_tools::kListenVariable;
using anelm_tools::ListenAddress;

constexpr char kSocketVariable[] = "ANELM_SOCKET";

// A job's variables, and the flags of `install` that set them.
constexpr std::pair<const char*, std::string_view> kSettings[] = {
    {kListenVariable, "--listen"},
    {kKeyFileVariable, "--api-key-file"},
    {anelm_tools::kHostsVariable, "--allow-host"},
    {anelm_tools::kOriginsVariable, "--allow-origin"},
    {kSocketVariable, "--socket"}};

void RefuseSystem(const Machine& machine, const Arguments& arguments) {
  if (!arguments.service.system && !machine.UnderSudo()) return;
  throw UsageError(
      "the gateway is each user's own, and also reaches the system's daemon; leave out sudo and "
      "--system");
}

std::unique_ptr<Service> Open(const Machine& machine, const Arguments& arguments) {
  RefuseSystem(machine, arguments);
  std::unique_ptr<Service> service = Service::Find(machine, /*system=*/false, Program::kGateway);
  if (service) return service;
  throw IoFailure(
      fmt::format("{}; run `anelm-gateway` yourself or from your own supervisor", kNoManager));
}

ListenAddress AddressOf(const Job& job) {
  const std::string text = ValueOf(job.variables, kListenVariable);
  return text.empty() ? ListenAddress() : ListenAddress::Parse(text);
}

// Touches nothing. A flag comes before the shell's variable, as it does for the gateway itself.
Job Draft(const Machine& machine, const Arguments& arguments) {
  Job job;
  job.program = FindProgram("anelm-gateway", arguments.service.invoked_as, machine.variables());
  job.exit_timeout = anelm_tools::kGatewayGraceSeconds + 15;
  Variables& variables = job.variables;
  for (const std::string& word : arguments.words) {
    const size_t equals = word.find('=');
    std::string& value = variables[word.substr(0, equals)];
    value += (value.empty() ? "" : ",") + word.substr(equals + 1);
  }
  // Never the shell's, which is more often one test's daemon than a lasting choice.
  variables[kSocketVariable] = SocketPathOf(arguments.client.socket);
  for (const auto& [name, flag] : kSettings) {
    variables.emplace(name, ValueOf(machine.variables(), name));
    RequirePlainText(flag, variables[name]);
  }
  std::erase_if(variables, [](const auto& variable) { return variable.second.empty(); });
  if (const auto file = variables.find(kKeyFileVariable); file != variables.end()) {
    file->second = fs::absolute(file->second).lexically_normal();
    RequirePlainText("the key file's path", file->second);
  }
  RequirePlainText("anelm-gateway's path", job.program);
  RequirePlainText("the home folder's path", machine.home());
  if (AddressOf(job).port == 0) throw UsageError("apps need a fixed port; give one other than 0");
  return job;
}

// Asks the program, so that its rules have one home.
void CheckSettings(const Service& service, const Job& job) {
  Variables variables = job.variables;
  variables.emplace("HOME", service.layout().home);  // as both managers do
  const Exit exit = Run({{job.program, "--check"}, variables});
  if (exit.status == 0) return;
  const std::string_view said = Trimmed(exit.output);
  throw BadInput(fmt::format("anelm-gateway refuses its settings: {}",
                             AfterPrefix(said, "anelm-gateway: ").value_or(said)));
}

// Refuses what would fail, before a gateway that works is stopped.
JobState PrepareToStart(const Service& service, const Job& job) {
  service.RequireKnownFormat();
  JobState state = service.manager().State();
  service.RequireProgram(job);
  CheckSettings(service, job);
  const ListenAddress address = AddressOf(job);
  if (state.pid == 0 || address.port != AddressOf(service.manager().Read()).port) {
    RequireFreePort(address);
  }
  service.PrepareFolders();
  return state;
}

void AnnounceGatewayStop(const JobState& state, Console& console) {
  if (state.pid == 0) return;
  console.Note(
      fmt::format("Stopping anelm-gateway (pid {}) once its replies have finished.", state.pid));
}

void AwaitGateway(const Service& service) {
  const ListenAddress address = AddressOf(service.manager().Read());
  JobState state;
  const bool settled = WaitUntil(std::chrono::seconds(60), [&] {
    state = service.manager().State();
    return !state.failure.empty() || (state.pid != 0 && Accepts(address));
  });
  if (settled && state.failure.empty()) return;
  throw IoFailure(fmt::format("anelm-gateway did not start ({}); {} says why",
                              settled ? state.failure : "it takes no connection",
                              service.Command("logs")));
}

void Explain(const Service& service, const Job& job, const Job& before, Console& console) {
  for (const auto& [name, flag] : kSettings) {
    if (!before.variables.contains(name) || job.variables.contains(name)) continue;
    console.Note(fmt::format("No longer set, since it was not given again: {} {}", flag,
                             before.variables.at(name)));
  }
  NoteIfProtected(service, job.program, console);
  if (const std::string file = ValueOf(job.variables, kKeyFileVariable); !file.empty()) {
    NoteIfProtected(service, file, console);
  } else if (!Exists(anelm_tools::DefaultKeyFile())) {
    console.Note("Apps need a key: run `anelmctl key add NAME`.");
  }
  const bool has_daemon = std::ranges::any_of(std::array{false, true}, [&](bool system) {
    return Service::Find(service.machine(), system)->Installed();
  });
  if (!has_daemon && !job.variables.contains(kSocketVariable)) {
    console.Note("The gateway needs the daemon: run `anelmctl service install`.");
  }
}

// Prints its state, and returns whether it runs.
bool PrintState(const Service& service, Console& console, std::optional<bool> changed = {}) {
  const JobState state = service.manager().State();
  const Job job = service.manager().Read();
  const Summary summary = Summarise(service, state);
  const bool installed = service.Installed();
  const std::string file = service.layout().definitions.front();
  if (console.json()) {
    Json json = Json::Object({
        {"state", summary.state},
        {"manager", service.manager().name()},
        {"pid", state.pid != 0 ? Json(state.pid) : Json()},
        {"failure", state.failure.empty() ? Json() : Json(state.failure)},
        {"base_url", installed ? Json(AddressOf(job).BaseUrl()) : Json()},
        {"program", job.program.empty() ? Json() : Json(job.program.string())},
        {"files", installed ? std::vector{file} : std::vector<std::string>()},
    });
    if (changed) json.Set("changed", *changed);
    console.PrintLine(json.Dump());
  } else {
    Rows rows = {{"gateway", summary.Text()}, {"manager", std::string(service.manager().name())}};
    if (installed) {
      rows.push_back({"base URL", AddressOf(job).BaseUrl()});
      for (const auto& [name, flag] : kSettings) {
        if (job.variables.contains(name)) {
          rows.push_back({std::string(flag), job.variables.at(name)});
        }
      }
      rows.push_back({"program", job.program});
      rows.push_back({"file", file});
    }
    console.Print(Table(rows));
  }
  return state.pid != 0;
}

int Launch(const Arguments& arguments, bool again, Console& console) {
  const Machine machine;
  const auto service = Open(machine, arguments);
  service->RequireInstalled();
  const JobState state = PrepareToStart(*service, service->manager().Read());
  if (again) {
    AnnounceGatewayStop(state, console);
    service->manager().Restart();
  } else {
    service->manager().Start();
  }
  AwaitGateway(*service);
  PrintState(*service, console);
  return 0;
}

}  // namespace

int Install(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  RefuseSystem(machine, arguments);
  const Job job = Draft(machine, arguments);
  if (arguments.service.print) {
    const Service service = ServiceToPrint(machine, /*system=*/false, Program::kGateway);
    CheckSettings(service, job);
    PrintFiles(service.manager().Render(job), console);
    return 0;
  }

  const auto service = Open(machine, arguments);
  Manager& manager = service->manager();
  const JobState state = PrepareToStart(*service, job);
  Explain(*service, job, manager.Read(), console);
  const File file = manager.Render(job).front();
  const bool changed = !IsWritten(file);
  if (changed) {
    BackUp(*service, console);
    MakeFolder(file.path.parent_path(), 0755);
    WriteFile(file);
    AnnounceGatewayStop(state, console);
    manager.Stop();
  }
  manager.Start();
  AwaitGateway(*service);
  PrintState(*service, console, changed);
  return 0;
}

int Uninstall(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  const auto service = Open(machine, arguments);
  service->RequireKnownFormat();
  const JobState state = service->manager().State();
  const bool present = service->Installed() || state.listening || state.pid != 0;
  if (present) {
    AnnounceGatewayStop(state, console);
    service->manager().Stop();
    BackUp(*service, console);
    service->manager().Remove();
  }
  if (console.json()) {
    console.PrintLine(Json::Object({{"changed", present}}).Dump());
  } else {
    console.PrintLine(present ? "The gateway is removed. Its keys are kept."
                              : "The gateway is not installed.");
  }
  return 0;
}

int Start(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  return Launch(arguments, /*again=*/false, console);
}

int Restart(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  return Launch(arguments, /*again=*/true, console);
}

int Stop(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  const auto service = Open(machine, arguments);
  const JobState state = service->manager().State();
  if (!state.listening && state.pid == 0) service->RequireInstalled();
  AnnounceGatewayStop(state, console);
  service->manager().Stop();
  PrintState(*service, console);
  return 0;
}

int Status(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  return PrintState(*Open(machine, arguments), console) ? 0 : kExitFailure;
}

int Logs(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  PrintLog(*Open(machine, arguments), arguments.service, console);
  return 0;
}

std::string SettingOf(const std::string& variable) {
  const Machine machine;
  if (std::string value = ValueOf(machine.variables(), variable); !value.empty()) return value;
  const auto service = Service::Find(machine, /*system=*/false, Program::kGateway);
  return service ? ValueOf(service->manager().Read().variables, variable) : "";
}

}  // namespace anelmctl::service::gateway
