// The small commands that watch and steer the daemon.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/users.h"
#include "tools/anelmctl/values.h"

namespace anelmctl {
namespace {

std::string StateOf(const anelm::RequestInfo& request) {
  if (const auto& progress = request.progress) {
    std::string stage(progress->stage == anelm::Stage::kReadingPrompt ? "reading"
                                                                      : NameOf(progress->stage));
    if (progress->total <= 0) return stage;
    const double share = static_cast<double>(progress->done) / static_cast<double>(progress->total);
    return fmt::format("{} {}%", stage, static_cast<int>(100 * std::clamp(share, 0.0, 1.0)));
  }
  return request.generated_tokens > 0 ? "replying" : "started";
}

std::string CountOrDash(int32_t count) { return count > 0 ? std::to_string(count) : "-"; }

std::string Listing(const std::vector<anelm::RequestInfo>& requests) {
  const bool other_users = std::any_of(requests.begin(), requests.end(), [](const auto& request) {
    return request.uid != geteuid();
  });
  Rows rows = {{"ID", "APP", "PID", "CALL", "PRIORITY", "AGE", "STATE", "PROMPT", "REPLY",
                "SESSION", "MODEL"}};
  if (other_users) rows.back().insert(rows.back().begin() + 1, "USER");
  for (const anelm::RequestInfo& request : requests) {
    rows.push_back({std::to_string(request.id), request.app, CountOrDash(request.pid),
                    request.method, std::string(request.priority ? NameOf(*request.priority) : "-"),
                    FormatSpan(request.age), StateOf(request), CountOrDash(request.prompt_tokens),
                    CountOrDash(request.generated_tokens), OrDash(request.session),
                    OrDash(request.model)});
    if (other_users) rows.back().insert(rows.back().begin() + 1, UserName(request.uid));
  }
  return Table(rows);
}

std::set<uint64_t> ParseIds(const std::vector<std::string>& words) {
  std::set<uint64_t> ids;
  for (const std::string& word : words) {
    try {
      ids.insert(ParseWhole<uint64_t>(word));
    } catch (const UsageError&) {
      throw UsageError(
          fmt::format("'{}' is not a request's id; `anelmctl ps` gives them", OneLine(word)));
    }
  }
  return ids;
}

}  // namespace

int ListRequests(const Arguments& /*arguments*/, const anelm::Client& client, Console& console) {
  const std::vector<anelm::RequestInfo> requests = client.ListRequests();
  if (console.json()) {
    console.PrintLine(Json::Object({{"requests", ToJson(requests)}}).Dump());
  } else if (requests.empty()) {
    console.Note("No requests in flight. `anelmctl status` shows the models in memory.");
  } else {
    console.Print(Listing(requests));
  }
  return 0;
}

int CancelRequests(const Arguments& arguments, const anelm::Client& client, Console& console) {
  std::vector<uint64_t> cancelled;
  std::string missing;
  // One that has just ended by itself must not spare the others.
  for (const uint64_t id : ParseIds(arguments.words)) {
    try {
      client.CancelRequest(id);
      cancelled.push_back(id);
    } catch (const anelm::Error& error) {
      if (error.reason() != anelm::Reason::kRequestNotFound) throw;
      missing += fmt::format("{}{}", missing.empty() ? "" : " or ", id);
    }
  }
  if (!missing.empty()) {
    throw anelm::Error(
        anelm::Code::kNotFound, anelm::Reason::kRequestNotFound,
        fmt::format("no request {} is in flight{}; `anelmctl ps` lists those that are", missing,
                    cancelled.empty() ? "" : ", but the rest were cancelled"));
  }
  if (console.json()) console.PrintLine(Json::Object({{"cancelled", cancelled}}).Dump());
  return 0;
}

int Metrics(const Arguments& /*arguments*/, const anelm::Client& client, Console& console) {
  const std::string text = client.GetMetrics();
  console.Print(console.json() ? Json::Object({{"text", text}}).Dump() + '\n' : text);
  return 0;
}

int LogLevel(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const std::string previous = client.SetLogLevel(arguments.text.value_or(""));
  const std::string level = arguments.text.value_or(previous);
  if (console.json()) {
    console.PrintLine(Json::Object({{"level", level}, {"previous_level", previous}}).Dump());
  } else {
    console.PrintLine(level == previous ? level : fmt::format("{} (was {})", level, previous));
  }
  return 0;
}

int Shutdown(const Arguments& /*arguments*/, const anelm::Client& client, Console& console) {
  const anelm::DaemonStatus status = client.GetStatus();
  client.Shutdown();
  if (console.json()) {
    console.PrintLine(
        Json::Object({{"pid", status.pid}, {"activated_by", status.activated_by}}).Dump());
    return 0;
  }
  console.PrintLine(
      fmt::format("anelmd (pid {}) is stopping{}", status.pid,
                  status.active_requests > 0 ? ", once its replies have finished" : ""));
  if (!status.activated_by.empty()) {
    console.Note(status.activated_by +
                 " will start it at the next call; `anelmctl service stop` prevents that.");
  }
  return 0;
}

}  // namespace anelmctl
