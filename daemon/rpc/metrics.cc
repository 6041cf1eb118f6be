#include "daemon/rpc/metrics.h"

#include "daemon/base/version.h"
#include "daemon/config/quota.h"

namespace anelmd {
namespace {

struct ActivityMetric {
  const char* name;
  const char* type;
  const char* help;
  int64_t Activity::* field;
};

constexpr ActivityMetric kActivityMetrics[] = {
    {"active_requests", "gauge", "Requests in flight.", &Activity::active_requests},
    {"requests_total", "counter", "Requests begun.", &Activity::requests},
    {"failed_requests_total", "counter", "Requests that failed for another reason than a cancel.",
     &Activity::failed_requests},
    {"computed_tokens_total", "counter", "Prompt tokens computed.", &Activity::computed_tokens},
    {"cached_tokens_total", "counter", "Prompt tokens that a cache held.",
     &Activity::cached_tokens},
    {"generated_tokens_total", "counter", "Tokens of replies.", &Activity::generated_tokens},
    {"embeddings_total", "counter", "Inputs turned into vectors.", &Activity::embeddings},
};

void WriteState(const Core& core, PrometheusText& out) {
  const auto gauge = [&out](const char* name, const char* help, int64_t value) {
    out.Family(name, "gauge", help).Add({}, value);
  };
  out.Family("anelm_build_info", "gauge", "The daemon's release.")
      .Add({{"version", std::string(Version())}}, 1);
  gauge("anelm_uptime_seconds", "How long the daemon has run.",
        (std::chrono::steady_clock::now() - core.started) / std::chrono::seconds(1));
  const DeviceStatus devices = core.devices.Status();
  gauge("anelm_kv_used_bytes", "Memory that KV caches take.", devices.kv_used_bytes);
  gauge("anelm_kv_budget_bytes", "The most that KV caches may take.", devices.kv_budget_bytes);
  gauge("anelm_weights_used_bytes", "Memory that weights take.", devices.weights_used_bytes);
  gauge("anelm_weights_budget_bytes", "The most that weights may take.",
        devices.weights_budget_bytes);
  gauge("anelm_loaded_models", "Models in memory.", std::ssize(core.loader.Loaded()));
  const auto sessions = core.conversations.sessions().Count();
  out.Family("anelm_sessions", "gauge", "Sessions, by whether they outlive the daemon.");
  out.Add({{"persistent", "false"}}, sessions.in_memory);
  out.Add({{"persistent", "true"}}, sessions.persistent);
}

void WriteCalls(const CallCounts& calls, PrometheusText& out) {
  out.Family("anelm_connections", "gauge", "Connections open.").Add({}, calls.connections);
  out.Family("anelm_active_calls", "gauge", "Calls in flight.").Add({}, calls.in_flight);
  out.Family("anelm_calls_total", "counter", "Calls ended or refused, by OK or their reason.");
  for (const auto& [key, count] : calls.ended) {
    out.Add({{"method", std::string(key.first)}, {"outcome", std::string(key.second)}}, count);
  }
}

void WriteActivity(const WorkDone& work, PrometheusText& out) {
  const Caller admin{.admin = true};
  const ActivityTable::Rows apps = work.apps.VisibleTo(admin);
  const auto write_apps = [&](const ActivityMetric& metric) {
    out.Family(std::string("anelm_app_") + metric.name, metric.type, metric.help);
    for (const auto& [key, activity] : apps) {
      out.Add({{"uid", std::to_string(key.first)}, {"app", key.second}}, activity.*metric.field);
    }
  };
  for (const ActivityMetric& metric : kActivityMetrics) write_apps(metric);
  write_apps({"kv_bytes", "gauge", "KV memory that is charged to the app.", &Activity::kv_bytes});

  const ActivityTable::Rows models = SumOverUsers(work.models.VisibleTo(admin));
  for (const ActivityMetric& metric : kActivityMetrics) {
    out.Family(std::string("anelm_model_") + metric.name, metric.type, metric.help);
    for (const auto& [key, activity] : models) {
      out.Add({{"model", key.second}}, activity.*metric.field);
    }
  }
}

void WriteTimes(const WorkDone& work, PrometheusText& out) {
  const auto by_priority = [&out](const std::map<Priority, Histogram>& histograms) {
    constexpr const char* kNames[] = {"interactive", "normal", "background"};
    for (const auto& [priority, histogram] : histograms) {
      out.Add({{"priority", kNames[static_cast<int>(priority)]}}, histogram);
    }
  };
  out.Family("anelm_time_to_first_token_seconds", "histogram",
             "From a request's arrival to its first token, with any load and queueing.");
  by_priority(work.time_to_first_token);
  out.Family("anelm_time_per_token_seconds", "histogram", "The wait for each later token.");
  by_priority(work.time_per_token);
  out.Family("anelm_request_duration_seconds", "histogram", "From a request's arrival to its end.");
  for (const auto& [method, histogram] : work.duration_by_method) {
    out.Add({{"method", std::string(method)}}, histogram);
  }
}

}  // namespace

WorkDone WorkWithMemory(const Core& core) {
  WorkDone work = core.requests.Work();
  for (const auto& [app, bytes] : SplitByApp(core.devices.Status().kv_used_by_quota)) {
    work.apps.Row(app.first, app.second).kv_bytes += bytes;
  }
  return work;
}

std::string MetricsText(const Core& core, const CallCounts& calls) {
  PrometheusText out;
  WriteState(core, out);
  WriteCalls(calls, out);
  const WorkDone work = WorkWithMemory(core);
  WriteActivity(work, out);
  WriteTimes(work, out);
  return out.text();
}

}  // namespace anelmd
