#include "tools/anelmctl/activity.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "tools/anelmctl/render.h"
#include "tools/anelmctl/users.h"

namespace anelmctl {
namespace {

using anelm::Activity;

Rates RatesOf(const Activity& now, const std::vector<Activity>& before, double seconds) {
  const auto found = std::find_if(before.begin(), before.end(), [&](const Activity& other) {
    return other.name == now.name && other.uid == now.uid;
  });
  const Activity then = found != before.end() ? *found : Activity{};
  const auto rate = [&](int64_t Activity::* count) {
    return static_cast<double>(now.*count - then.*count) / seconds;
  };
  return {rate(&Activity::computed_tokens), rate(&Activity::cached_tokens),
          rate(&Activity::generated_tokens)};
}

std::vector<Workload> Workloads(const std::vector<Activity>& now,
                                const std::vector<Activity>& before, double seconds) {
  std::vector<Workload> workloads;
  workloads.reserve(now.size());
  for (const Activity& totals : now) {
    workloads.push_back(
        {totals, seconds > 0 ? std::optional(RatesOf(totals, before, seconds)) : std::nullopt});
  }
  const auto rank = [](const Workload& work) {
    const Rates rates = work.rates.value_or(Rates{});
    return std::tuple(-(rates.computed + rates.generated), -work.totals.active_requests,
                      std::string_view(work.totals.name), work.totals.uid);
  };
  std::sort(workloads.begin(), workloads.end(),
            [&](const Workload& a, const Workload& b) { return rank(a) < rank(b); });
  return workloads;
}

// The name comes last, so that a long one cannot push the figures off the screen.
std::vector<std::string> Row(const Workload& work, const std::string& detail) {
  const Activity& totals = work.totals;
  const auto rate = [&](double Rates::* field) {
    return work.rates ? fmt::format("{:.1f}", *work.rates.*field) : "-";
  };
  const int64_t prompt = totals.computed_tokens + totals.cached_tokens;
  return {std::to_string(totals.active_requests),
          rate(&Rates::computed),
          rate(&Rates::generated),
          std::to_string(totals.requests),
          std::to_string(totals.failed_requests),
          prompt > 0 ? fmt::format("{}%", 100 * totals.cached_tokens / prompt) : "-",
          detail,
          totals.name};
}

std::vector<std::string> Heading(const char* detail, const char* name) {
  return {"NOW", "READ/S", "WRITE/S", "CALLS", "FAILED", "CACHED", detail, name};
}

// In at most `lines`, of which there are at least two.
std::string FittedTable(Rows rows, size_t lines) {
  if (rows.size() <= lines) return Table(rows);
  const size_t left_out = rows.size() - (lines - 1);
  rows.resize(lines - 1);
  return Table(rows) + fmt::format("and {} more\n", left_out);
}

Rows AppRows(const Reading& reading) {
  Rows rows = {Heading("KV", "APP")};
  for (const Workload& app : reading.apps) {
    rows.push_back(Row(app, FormatBytes(app.totals.kv_bytes)));
    if (app.totals.uid != reading.status.caller_uid) {
      rows.back().back() = UserName(app.totals.uid) + ": " + app.totals.name;
    }
  }
  return rows;
}

Rows ModelRows(const Reading& reading) {
  Rows rows = {Heading("LOADED", "MODEL")};
  for (const Workload& model : reading.models) {
    std::string backends;
    for (const anelm::ModelInfo& loaded : reading.status.loaded_models) {
      if (loaded.name != model.totals.name || !loaded.residency) continue;
      backends += (backends.empty() ? "" : ", ") + loaded.residency->backend +
                  (loaded.residency->simulated ? " (simulated)" : "");
    }
    rows.push_back(Row(model, backends.empty() ? "no" : backends));
  }
  return rows;
}

Json WorkloadsJson(const std::vector<Workload>& workloads, bool apps) {
  Json array = Json::Array();
  for (const auto& [totals, rates] : workloads) {
    Json object = Json::Object({
        {"name", totals.name},
        {"active_requests", totals.active_requests},
        {"requests", totals.requests},
        {"failed_requests", totals.failed_requests},
        {"computed_tokens", totals.computed_tokens},
        {"cached_tokens", totals.cached_tokens},
        {"generated_tokens", totals.generated_tokens},
        {"computed_per_second", rates ? Json(rates->computed) : Json()},
        {"cached_per_second", rates ? Json(rates->cached) : Json()},
        {"generated_per_second", rates ? Json(rates->generated) : Json()},
    });
    if (apps) {
      object.Set("uid", totals.uid);
      object.Set("kv_bytes", totals.kv_bytes);
    }
    array.Append(object);
  }
  return array;
}

}  // namespace

Reading Compare(const std::optional<anelm::ActivityReport>& before,
                const anelm::ActivityReport& now, const anelm::DaemonStatus& status) {
  std::vector<Activity> models = now.models;
  for (const anelm::ModelInfo& loaded : status.loaded_models) {
    const auto same = [&](const Activity& model) { return model.name == loaded.name; };
    if (std::none_of(models.begin(), models.end(), same)) models.push_back({.name = loaded.name});
  }
  const anelm::ActivityReport& then = before ? *before : now;
  const std::chrono::nanoseconds interval = now.uptime - then.uptime;
  return {.status = status,
          .interval = interval,
          .apps = Workloads(now.apps, then.apps, Seconds(interval)),
          .models = Workloads(models, then.models, Seconds(interval))};
}

std::string FormatReading(const Reading& reading, size_t lines) {
  constexpr size_t kOtherLines = 4;  // two of summary, and a gap before each table
  const anelm::DaemonStatus& status = reading.status;
  const Rows apps = AppRows(reading);
  const Rows models = ModelRows(reading);
  // Each table may have half of the room, and what the other leaves.
  const size_t room = std::max(lines, kOtherLines + 4) - kOtherLines;
  const size_t app_lines = std::min(apps.size(), room - std::min(models.size(), room / 2));
  return fmt::format("anelmd {}, up {}, {}, {}\nKV cache {} of {}, weights {} of {}\n\n{}\n{}",
                     OneLine(status.version), FormatSpan(status.uptime),
                     Counted(status.active_requests, "request"),
                     Counted(status.sessions, "session"), FormatBytes(status.kv_used_bytes),
                     FormatBytes(status.kv_budget_bytes), FormatBytes(status.weights_used_bytes),
                     FormatBytes(status.weights_budget_bytes), FittedTable(apps, app_lines),
                     FittedTable(models, room - app_lines));
}

Json ToJson(const Reading& reading) {
  const anelm::DaemonStatus& status = reading.status;
  return Json::Object({
      {"uptime_seconds", Seconds(status.uptime)},
      {"interval_seconds", Seconds(reading.interval)},
      {"kv_used_bytes", status.kv_used_bytes},
      {"weights_used_bytes", status.weights_used_bytes},
      {"simulated", status.neural_engine && status.neural_engine->simulated},
      {"apps", WorkloadsJson(reading.apps, /*apps=*/true)},
      {"models", WorkloadsJson(reading.models, /*apps=*/false)},
  });
}

}  // namespace anelmctl
