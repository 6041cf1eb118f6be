#include "daemon/config/quota.h"

#include <fmt/core.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "daemon/config/settings.h"

namespace anelmd {
namespace {

template <typename Number>
void Set(Quota::Bound<Number>& bound, const std::optional<Number>& most, std::string setting) {
  if (most) bound = {*most, std::move(setting)};
}

void ApplyOwnLimits(const Limits& limits, const std::string& app, Quota& quota) {
  const auto found = limits.apps.find(app);
  if (found == limits.apps.end()) return;
  const auto setting = [&](const char* key) { return fmt::format("apps.\"{}\".{}", app, key); };
  Set(quota.connections, found->second.connections, setting("connections"));
  Set(quota.calls, found->second.calls, setting("calls"));
  Set(quota.sessions, found->second.sessions, setting("sessions"));
  Set(quota.kv_bytes, found->second.kv_bytes, setting("kv"));
}

}  // namespace

std::vector<Quota> QuotasOf(const Limits& limits, const Caller& caller) {
  Quota user{.key = std::to_string(caller.uid),
             .holder = fmt::format("user {}", caller.uid),
             .connections = {limits.connections_per_user, "limits.connections_per_user"},
             .calls = {limits.calls_per_user, "limits.calls_per_user"},
             .sessions = {limits.sessions_per_user, "limits.sessions_per_user"}};
  Set(user.kv_bytes, limits.kv_bytes_per_user, "limits.kv_per_user");

  // A file's name has no slash, so these keys cannot collide.
  Quota program{.key = user.key + '/' + caller.executable,
                .holder = fmt::format("the app '{}'", caller.executable),
                .connections = {limits.connections_per_app, "limits.connections_per_app"},
                .calls = {limits.calls_per_app, "limits.calls_per_app"},
                .sessions = {limits.sessions_per_app, "limits.sessions_per_app"}};
  Set(program.kv_bytes, limits.kv_bytes_per_app, "limits.kv_per_app");
  ApplyOwnLimits(limits, caller.executable, program);
  if (caller.app == caller.executable) return {user, program};

  Quota label{.key = program.key + '/' + caller.app,
              .holder = fmt::format("the app '{}'", caller.app)};
  ApplyOwnLimits(limits, caller.app, label);
  return {user, program, label};
}

std::map<std::pair<uint32_t, std::string>, int64_t> SplitByApp(
    const std::map<std::string, int64_t>& by_key) {
  std::map<std::pair<uint32_t, std::string>, int64_t> by_app;
  for (const auto& [key, amount] : by_key) {
    const std::vector<std::string> parts = absl::StrSplit(key, absl::MaxSplits('/', 2));
    uint32_t uid = 0;
    if (parts.size() < 2 || !absl::SimpleAtoi(parts[0], &uid)) continue;
    by_app[{uid, parts.back()}] += amount;
    if (parts.size() == 3) by_app[{uid, parts[1]}] -= amount;
  }
  std::erase_if(by_app, [](const auto& entry) { return entry.second <= 0; });
  return by_app;
}

}  // namespace anelmd
