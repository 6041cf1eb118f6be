#include "daemon/config/setting_table.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "daemon/config/logging.h"
#include "daemon/config/value_kinds.h"
#include "daemon/config/values.h"
#include "daemon/platform/host.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

using namespace value_kinds;  // NOLINT(google-build-using-namespace): the table's vocabulary
using std::chrono::seconds;

constexpr int kMaxCount = 1'000'000;
constexpr int64_t kMaxSize = 4096 * kGiB;

SettingValue KvLimit(const Setter<std::optional<int64_t>>& set) {
  return OrWord("none", [set](Settings& s) { set(s, std::nullopt); }, Size(kMaxSize, set));
}

SettingValue Downloaders() {
  SettingValue user = User([](Settings& s, uint32_t id) { s.access.download_users.push_back(id); });
  user = OrWord("everyone", [](Settings& s) { s.access.everyone_downloads = true; }, user);
  user = OrWord("admins", [](Settings&) {}, user);
  const auto clear = [](Settings& s) {
    s.access.everyone_downloads = false;
    s.access.download_users.clear();
  };
  SettingValue list = ListOf(',', clear, user);
  list.placeholder = "admins|everyone|" + list.placeholder;
  return list;
}

std::vector<Setting> MakeTable() {
  const Settings defaults;
  const Limits& limits = defaults.limits;
  const std::vector<std::string> log_levels = {kLogLevels.begin(), kLogLevels.end()};
  return {
      {"socket", "The Unix socket to listen on. Default: the user's own.", SocketPath()},
      {"socket_mode",
       fmt::format("Who may connect; 666 admits every user. Default: {:o}.", defaults.socket_mode),
       Mode([](Settings& s, int64_t mode) { s.socket_mode = mode; })},
      {"state_dir", "Where the daemon keeps its files. Default: the user's own.",
       Path("DIR", [](Settings& s, const fs::path& path) { s.state_dir = path; })},
      {"backend", "What computes. Default: auto.",
       Choice(
           {"auto", "ane", "coreml", "cpu"},
           {BackendChoice::kAuto, BackendChoice::kAne, BackendChoice::kCoreMl, BackendChoice::kCpu},
           &Settings::backend)},
      {"weights", "How weights are held in memory. Default: auto.",
       Choice(
           {"auto", "fp16", "int8", "int4"},
           {WeightsChoice::kAuto, WeightsChoice::kFp16, WeightsChoice::kInt8, WeightsChoice::kInt4},
           &Settings::weights)},
      {"ane_form", "The form of the Neural Engine's programs. Default: the faster that passes.",
       Choice({"auto", "lean", "conservative"},
              {FormChoice::kAuto, FormChoice::kLean, FormChoice::kConservative},
              &Settings::ane_form)},
      {"threads", "Threads for the CPU backend. Default: one for each fast physical core.",
       OrWord(
           "auto", [](Settings& s) { s.threads = 0; },
           Count(1024, [](Settings& s, int count) { s.threads = count; }))},
      {"kv_budget", "Memory for all KV caches, such as 2G. Default: a quarter of memory.",
       OrWord(
           "auto", [](Settings& s) { s.kv_budget_bytes = 0; },
           Size(kMaxSize, [](Settings& s, int64_t bytes) { s.kv_budget_bytes = bytes; }))},
      {"snapshot_disk",
       fmt::format("Disk for persistent sessions' KV caches; 0 for none. Default: {}.",
                   FormatBytes(defaults.snapshot_disk_bytes)),
       OrZero([](Settings& s) { s.snapshot_disk_bytes = 0; },
              Size(kMaxSize, [](Settings& s, int64_t bytes) { s.snapshot_disk_bytes = bytes; }))},
      {"idle_exit",
       fmt::format(
           "If started through its socket, exit when unused so long, or never. Default: {}m.",
           *defaults.idle_exit / std::chrono::minutes(1)),
       OrWord(
           "never", [](Settings& s) { s.idle_exit.reset(); },
           Duration([](Settings& s, seconds time) { s.idle_exit = time; }))},
      {"stop_grace",
       fmt::format("How long replies may take to finish when told to stop. Default: {}s.",
                   defaults.stop_grace.count()),
       OrZero([](Settings& s) { s.stop_grace = {}; },
              Duration([](Settings& s, seconds time) { s.stop_grace = time; }))},
      {"log_level", fmt::format("How much to log. Default: {}.", defaults.log_level),
       Choice(log_levels, log_levels, &Settings::log_level)},
      {"log_file", "Where to log, with rotation. Default: standard error.",
       Path("FILE", [](Settings& s, const fs::path& path) { s.log_file = path; })},

      {"limits.connections_per_user",
       fmt::format("Connections open at once. Default: {}.", limits.connections_per_user),
       Count(kMaxCount, [](Settings& s, int count) { s.limits.connections_per_user = count; })},
      {"limits.calls_per_user",
       fmt::format("Calls in flight at once. Default: {}.", limits.calls_per_user),
       Count(kMaxCount, [](Settings& s, int count) { s.limits.calls_per_user = count; })},
      {"limits.sessions_per_user",
       fmt::format("Sessions kept at once. Default: {}.", limits.sessions_per_user),
       Count(kMaxCount, [](Settings& s, int count) { s.limits.sessions_per_user = count; })},
      {"limits.kv_per_user", "KV memory in use at once. Default: none.",
       KvLimit(
           [](Settings& s, std::optional<int64_t> most) { s.limits.kv_bytes_per_user = most; })},
      {"limits.connections_per_app",
       fmt::format("Connections open at once. Default: {}.", limits.connections_per_app),
       Count(kMaxCount, [](Settings& s, int count) { s.limits.connections_per_app = count; })},
      {"limits.calls_per_app",
       fmt::format("Calls in flight at once. Default: {}.", limits.calls_per_app),
       Count(kMaxCount, [](Settings& s, int count) { s.limits.calls_per_app = count; })},
      {"limits.sessions_per_app",
       fmt::format("Sessions kept at once. Default: {}.", limits.sessions_per_app),
       Count(kMaxCount, [](Settings& s, int count) { s.limits.sessions_per_app = count; })},
      {"limits.kv_per_app", "KV memory in use at once. Default: none.",
       KvLimit([](Settings& s, std::optional<int64_t> most) { s.limits.kv_bytes_per_app = most; })},
      {"limits.request_bytes",
       fmt::format("The largest request. Default: {}.", FormatBytes(limits.request_bytes)),
       Size(kGiB, [](Settings& s, int64_t bytes) { s.limits.request_bytes = bytes; })},
      {"limits.session_idle",
       fmt::format("How long an unused session is kept. Default: {}h.",
                   limits.session_idle / std::chrono::hours(1)),
       Duration([](Settings& s, seconds time) { s.limits.session_idle = time; })},

      {"models.memory", "Memory for all loaded weights. Default: three quarters of memory.",
       OrWord(
           "auto", [](Settings& s) { s.models.memory_budget_bytes = 0; },
           Size(kMaxSize, [](Settings& s, int64_t most) { s.models.memory_budget_bytes = most; }))},
      {"models.disk",
       fmt::format("Disk for weights packed for the CPU; 0 for none. Default: {}.",
                   FormatBytes(defaults.models.disk_bytes)),
       OrZero([](Settings& s) { s.models.disk_bytes = 0; },
              Size(kMaxSize, [](Settings& s, int64_t bytes) { s.models.disk_bytes = bytes; }))},
      {"models.keep_alive",
       fmt::format("How long an unused model stays loaded. Default: {}m.",
                   defaults.models.keep_alive / std::chrono::minutes(1)),
       OrZero([](Settings& s) { s.models.keep_alive = {}; },
              Duration([](Settings& s, seconds time) { s.models.keep_alive = time; }))},

      {"access.model_folders", "Folders whose models every user may name. Default: none.",
       ListOf(
           ':', [](Settings& s) { s.access.model_folders.clear(); },
           Path("DIR", [](Settings& s,
                          const fs::path& path) { s.access.model_folders.push_back(path); }))},
      {"access.downloads", "Who may download models. Default: admins.", Downloaders()},
      {"access.download_per_user",
       fmt::format("How much a user who is not an admin may download. Default: {}.",
                   FormatBytes(defaults.access.download_bytes_per_user)),
       Size(kMaxSize, [](Settings& s, int64_t most) { s.access.download_bytes_per_user = most; })},

      {"ane.timeout",
       fmt::format("How long a step may hang. Default: {}s.", defaults.ane.timeout.count()),
       Duration([](Settings& s, seconds time) { s.ane.timeout = time; })},
      {"ane.compile_pause",
       fmt::format("The wait after a failed compile. Default: {}s.",
                   defaults.ane.compile_pause.count()),
       Duration([](Settings& s, seconds time) { s.ane.compile_pause = time; })},
      {"ane.disk",
       fmt::format("Disk for models' programs. Default: {}.", FormatBytes(defaults.ane.disk_bytes)),
       Size(kMaxSize, [](Settings& s, int64_t bytes) { s.ane.disk_bytes = bytes; })},

      {"hub.endpoint",
       fmt::format("Where models come from. Default: {}.", defaults.hub.endpoint),
       Url([](Settings& s, const std::string& url) { s.hub.endpoint = url; }),
       {"HF_ENDPOINT"}},
      {"hub.home",
       "The folder of the cache and the token file. Default: ~/.cache/huggingface.",
       Path("DIR",
            [](Settings& s, const fs::path& path) {
              s.hub.cache = path / "hub";
              s.hub.token_file = path / "token";
            }),
       {"HF_HOME"}},
      {"hub.cache",
       "Where downloaded models are kept. Default: hub, in hub.home.",
       Path("DIR", [](Settings& s, const fs::path& path) { s.hub.cache = path; }),
       {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}},
      {"hub.token_file",
       "A file that holds the access token. Default: token, in hub.home.",
       Path("FILE",
            [](Settings& s, const fs::path& path) {
              s.hub.token_file = path;
              s.hub.token.clear();  // one from a weaker source
            }),
       {"HF_TOKEN_PATH"}},
      {"hub.token",
       "The access token itself, in place of the file.",
       Token([](Settings& s, const std::string& token) { s.hub.token = token; }),
       {"HF_TOKEN"}},
      {"hub.offline",
       "Use only models that are already cached. Default: false.",
       Parsed("true|false", "true, yes, on or 1, or else false, no, off or 0", ParseSwitch,
              [](Settings& s, bool offline) { s.hub.offline = offline; }),
       {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}},
  };
}

// The fewest letters to add, drop or change to turn one name into the other.
size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  for (size_t j = 0; j < row.size(); ++j) row[j] = j;
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t changed = diagonal + (absl::ascii_tolower(letter) == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({changed, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// Without its table, so that a key under the wrong heading is still recognised.
std::string_view LastPart(std::string_view key) { return key.substr(key.rfind('.') + 1); }

}  // namespace

std::string Setting::Flag() const {
  if (key.find('.') != std::string::npos) return "";
  return "--" + absl::StrReplaceAll(key, {{"_", "-"}});
}

std::vector<std::string> Setting::Variables() const {
  if (!hub_variables.empty()) return hub_variables;
  return {"ANELM_" + absl::AsciiStrToUpper(absl::StrReplaceAll(key, {{".", "_"}}))};
}

absl::Status Setting::Apply(const GivenValue& given, const Environment& environment,
                            Settings& settings) const {
  std::vector<std::string> items = given.items.value_or(std::vector{given.text});
  if (value.clear) {
    value.clear(settings);
    // Only a file has lists of its own.
    if (given.folder.empty())
      items = absl::StrSplit(given.text, value.separator, absl::SkipEmpty());
  }
  for (const std::string& item : items) {
    if (value.store({item, given.source, given.folder}, environment, settings)) continue;
    return Error(Reason::kInvalidRequest, "{}: {} is not allowed; expected {}", given.source,
                 value.secret ? "the value" : fmt::format("'{}'", item), value.allowed);
  }
  return absl::OkStatus();
}

std::span<const Setting> AllSettings() {
  static const std::vector<Setting> table = MakeTable();
  return table;
}

std::vector<Setting> AppSettings(const std::string& app) {
  const auto count = [&](std::optional<int> AppLimits::* field) {
    return Count(kMaxCount, [=](Settings& s, int most) { s.limits.apps[app].*field = most; });
  };
  return {{"connections", "", count(&AppLimits::connections)},
          {"calls", "", count(&AppLimits::calls)},
          {"sessions", "", count(&AppLimits::sessions)},
          {"kv", "",
           Size(kMaxSize, [=](Settings& s, int64_t most) { s.limits.apps[app].kv_bytes = most; })}};
}

absl::Status FillDefaults(const Environment& environment, Settings& settings) {
  if (settings.threads == 0) settings.threads = DefaultThreadCount();
  if (settings.kv_budget_bytes == 0) settings.kv_budget_bytes = PhysicalMemoryBytes() / 4;
  int64_t& weights_budget = settings.models.memory_budget_bytes;
  if (weights_budget == 0) weights_budget = PhysicalMemoryBytes() / 4 * 3;
  if (settings.socket.empty()) {
    ASSIGN_OR_RETURN(settings.socket, environment.DefaultSocket());
  }
  if (settings.state_dir.empty()) {
    ASSIGN_OR_RETURN(settings.state_dir, environment.DefaultStateDir());
  }
  HubSettings& hub = settings.hub;
  if (hub.cache.empty() || hub.token_file.empty()) {
    ASSIGN_OR_RETURN(const fs::path caches, environment.XdgFolder("XDG_CACHE_HOME", ".cache"));
    if (hub.cache.empty()) hub.cache = caches / "huggingface/hub";
    if (hub.token_file.empty()) hub.token_file = caches / "huggingface/token";
  }
  return absl::OkStatus();
}

std::optional<fs::path> ResolvePath(const GivenValue& given, const Environment& environment) {
  const std::string& text = given.text;
  if (text.empty() || text.starts_with('$') || text.find('\0') != std::string::npos) {
    return std::nullopt;
  }
  fs::path path = given.folder / text;
  if (text.starts_with('~')) {
    const absl::StatusOr<fs::path> home = environment.Home();
    if (!home.ok() || (text != "~" && !text.starts_with("~/"))) return std::nullopt;
    path = home->native() + text.substr(1);
  }
  std::error_code error;
  path = fs::absolute(path, error);
  if (error) return std::nullopt;
  return path;
}

std::optional<std::string> NearestName(std::string_view name,
                                       std::span<const std::string> candidates) {
  std::optional<std::string> nearest;
  size_t fewest = LastPart(name).size() / 3 + 2;
  for (const std::string& candidate : candidates) {
    const size_t distance = EditDistance(LastPart(name), LastPart(candidate));
    if (distance >= fewest) continue;
    fewest = distance;
    nearest = candidate;
  }
  return nearest;
}

}  // namespace anelmd
