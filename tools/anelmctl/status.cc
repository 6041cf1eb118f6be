#include <fmt/core.h>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

std::string Describe(const anelm::NeuralEngineStatus& engine) {
  if (!engine.started) return "not needed yet";
  return fmt::format("{}{}, {} of {} programs", engine.simulated ? "SIMULATOR, not hardware: " : "",
                     engine.chip, engine.programs_loaded, engine.program_budget);
}

}  // namespace

int Status(const Arguments& /*arguments*/, const anelm::Client& client, Console& console) {
  // A health check must end even when the daemon accepts and then hangs.
  const anelm::DaemonStatus status = client.GetStatus({.timeout = std::chrono::seconds(5)});
  if (console.json()) {
    console.PrintLine(ToJson(status).Dump());
    return 0;
  }
  std::string backends;
  for (const std::string& name : status.backends) backends += (backends.empty() ? "" : ", ") + name;
  Rows rows = {
      {"daemon", fmt::format("anelmd {}, pid {}, up {}", status.version, status.pid,
                             FormatSpan(status.uptime))},
      {"socket",
       status.socket + (status.activated_by.empty() ? "" : ", from " + status.activated_by)},
      {"backends", backends},
      {"cpu", fmt::format("{} kernels, {} thread{}", status.cpu_kernels, status.threads,
                          status.threads == 1 ? "" : "s")},
      {"kv cache",
       FormatBytes(status.kv_used_bytes) + " of " + FormatBytes(status.kv_budget_bytes)},
      {"weights",
       FormatBytes(status.weights_used_bytes) + " of " + FormatBytes(status.weights_budget_bytes)},
      {"requests", std::to_string(status.active_requests)},
      {"sessions", std::to_string(status.sessions)},
      {"you", fmt::format("user {}{}, app {}", status.caller_uid,
                          status.caller_is_admin ? " (admin)" : "", status.caller_app)},
  };
  if (status.neural_engine) rows.insert(rows.begin() + 3, {"ane", Describe(*status.neural_engine)});
  if (!status.config_file.empty()) rows.push_back({"config", status.config_file});
  if (!status.state_dir.empty()) rows.push_back({"state", status.state_dir});
  if (!status.hub_cache.empty()) rows.push_back({"hub cache", status.hub_cache});
  for (const anelm::ModelInfo& model : status.loaded_models) {
    rows.push_back({"loaded", fmt::format("{} ({})", model.name, FormatResidency(model))});
    if (model.residency && !model.residency->fallback_reason.empty()) {
      rows.push_back({"", "stepped down: " + model.residency->fallback_reason});
    }
  }
  console.Print(Table(rows));
  return 0;
}

}  // namespace anelmctl
