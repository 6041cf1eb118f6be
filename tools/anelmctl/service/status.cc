#include <fmt/core.h>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/service/service.h"

namespace anelmctl::service {

std::string Summary::Text() const {
  return fmt::format("{}: {}", state == "not_installed" ? "not installed" : state, meaning);
}

Summary Summarise(const Service& service, const JobState& state) {
  if (state.pid != 0) return {"running", fmt::format("pid {}", state.pid)};
  if (!state.failure.empty()) {
    return {"failed", fmt::format("{}; {} says why", state.failure, service.Command("logs"))};
  }
  if (state.listening && !service.gateway()) return {"idle", "the next request starts the daemon"};
  if (service.Installed()) return {"stopped", service.Command("start") + " starts it"};
  if (!service.system() && !service.gateway() &&
      Service::Find(service.machine(), /*system=*/true)->Installed()) {
    return {"not_installed", "add --system for the system's service, which is"};
  }
  return {"not_installed", service.Command("install") + " installs it"};
}

bool PrintStatus(const Service& service, Console& console, std::optional<bool> changed) {
  JobState state = service.manager().State();
  const Job job = service.manager().Read();
  const fs::path socket = job.socket.empty() ? service.Socket() : job.socket;
  // Connecting to an idle service would wake it.
  const bool idle = state.listening && state.pid == 0;
  const Answer answer = idle ? Answer() : Ask(socket, std::chrono::seconds(5));
  if (state.pid != 0 && !answer.status) {
    // One that cannot start is started again and again while we wait.
    const int asked = state.pid;
    state = service.manager().State();
    if (state.pid != 0 && state.pid != asked) {
      state.pid = 0;
      state.failure = "it ended without answering";
    }
  }
  const Summary summary = Summarise(service, state);
  const bool by_hand = answer.status && answer.status->activated_by.empty();
  const char* scope = service.system() ? "system" : "user";

  std::vector<std::string> files;
  for (const fs::path& path : service.layout().definitions) {
    if (Exists(path)) files.push_back(path);
  }
  if (console.json()) {
    Json json = Json::Object({
        {"state", summary.state},
        {"manager", service.manager().name()},
        {"scope", scope},
        {"pid", state.pid != 0 ? Json(state.pid) : Json()},
        {"version", answer.status && !by_hand ? Json(answer.status->version) : Json()},
        {"failure", state.failure.empty() ? Json() : Json(state.failure)},
        {"hand_started_pid", by_hand ? Json(answer.status->pid) : Json()},
        {"socket", socket.string()},
        {"program", job.program.empty() ? Json() : Json(job.program.string())},
        {"files", files},
    });
    if (changed) json.Set("changed", *changed);
    console.PrintLine(json.Dump());
  } else {
    Rows rows = {{"service", summary.Text()},
                 {"manager", fmt::format("{} ({})", service.manager().name(), scope)},
                 {"socket", socket}};
    if (const auto& daemon = answer.status) {
      rows.push_back(
          {"daemon", fmt::format("anelmd {}, pid {}, up {}{}", daemon->version, daemon->pid,
                                 FormatSpan(daemon->uptime), by_hand ? ", started by hand" : "")});
    }
    if (!job.program.empty()) rows.push_back({"program", job.program});
    for (const std::string& file : files) rows.push_back({"file", file});
    console.Print(Table(rows));
  }
  return summary.state == "running" || summary.state == "idle";
}

int Status(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  return PrintStatus(*Service::Open(machine, arguments, Service::Access::kRead), console) ? 0 : 1;
}

}  // namespace anelmctl::service
