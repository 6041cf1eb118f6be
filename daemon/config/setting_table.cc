#include "daemon/config/setting_table.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "daemon/config/values.h"
#include "daemon/platform/host.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

template <typename Value>
using Setter = void (*)(Settings&, Value);

std::string Trimmed(const std::string& text) {
  return std::string(absl::StripAsciiWhitespace(text));
}

std::string Word(const std::string& text) { return absl::AsciiStrToLower(Trimmed(text)); }

// Joins a parser of text, which returns an optional, to the place where its result goes.
template <typename Parse, typename Set>
SettingValue Parsed(std::string placeholder, std::string allowed, Parse parse, Set set) {
  return {std::move(placeholder), std::move(allowed),
          [parse = std::move(parse), set](const GivenValue& given, const Environment&,
                                          Settings& settings) {
            const auto value = parse(given.text);
            if (value) set(settings, *value);
            return value.has_value();
          }};
}

template <typename Value>
std::optional<Value> Within(std::optional<Value> value, Value least, Value most) {
  return value && *value >= least && *value <= most ? value : std::nullopt;
}

SettingValue Count(int most, Setter<int> set) {
  const auto parse = [most](const std::string& text) {
    return Within<int64_t>(ParseCount(text), 1, most);
  };
  return Parsed("N", fmt::format("a whole number from 1 to {}", most), parse, set);
}

SettingValue Size(int64_t most, Setter<int64_t> set) {
  const auto parse = [most](const std::string& text) {
    return Within(ParseSize(text), kKiB, most);
  };
  return Parsed("SIZE",
                fmt::format("a size from {} to {}, written like 512M, 1GiB, 0.5GB or in bytes",
                            FormatBytes(kKiB), FormatBytes(most)),
                parse, set);
}

SettingValue Duration(Setter<std::chrono::seconds> set) {
  const auto parse = [](const std::string& text) {
    return Within<std::chrono::seconds>(ParseDuration(text), std::chrono::seconds(1),
                                        std::chrono::days(3650));
  };
  return Parsed("TIME", "a time from 1s to 3650d, written like 90s, 30m, 1h30m or 7d", parse, set);
}

template <typename Value>
SettingValue Choice(const std::vector<std::string>& names, const std::vector<Value>& values,
                    Value Settings::* field) {
  const auto parse = [names, values](const std::string& text) -> std::optional<Value> {
    const auto found = std::ranges::find(names, Word(text));
    if (found == names.end()) return std::nullopt;
    return values[found - names.begin()];
  };
  return Parsed(absl::StrJoin(names, "|"), "one of " + absl::StrJoin(names, ", "), parse,
                [field](Settings& settings, const Value& value) { settings.*field = value; });
}

// Also accepts "auto", for which `unset` leaves the choice to FillDefaults().
SettingValue OrAuto(SettingValue value, void (*unset)(Settings&)) {
  value.allowed = "auto, or " + value.allowed;
  value.store = [store = value.store, unset](const GivenValue& given,
                                             const Environment& environment, Settings& settings) {
    if (Word(given.text) != "auto") return store(given, environment, settings);
    unset(settings);
    return true;
  };
  return value;
}

SettingValue Path(std::string placeholder, Setter<const fs::path&> set) {
  return {std::move(placeholder), "a path, in which only a leading ~/ is expanded",
          [set](const GivenValue& given, const Environment& environment, Settings& settings) {
            const std::optional<fs::path> path = ResolvePath(given, environment);
            if (path) set(settings, *path);
            return path.has_value();
          }};
}

SettingValue SocketPath() {
  return {"PATH", "a path without unix: before it, in which only a leading ~/ is expanded",
          [](const GivenValue& given, const Environment& environment, Settings& settings) {
            const std::optional<fs::path> path = ResolvePath(given, environment);
            if (!path || given.text.starts_with("unix:")) return false;
            // A relative path stays so, since in full it may be too long for a socket.
            const bool as_typed = given.folder.empty() && !given.text.starts_with('~');
            settings.socket = as_typed ? fs::path(given.text) : *path;
            return true;
          }};
}

std::optional<int64_t> ParseMode(const std::string& text) {
  return Within<int64_t>(ParseCount(text, 8), 0600, 0777);
}

// Text that can go into an HTTP request as it is.
std::optional<std::string> ParseVisibleAscii(const std::string& text) {
  std::string trimmed = Trimmed(text);
  if (!std::ranges::all_of(trimmed, absl::ascii_isgraph)) return std::nullopt;
  return trimmed;
}

std::optional<std::string> ParseEndpoint(const std::string& text) {
  std::string url = ParseVisibleAscii(text).value_or("");
  while (url.ends_with('/')) url.pop_back();
  if (!url.starts_with("https://") && !url.starts_with("http://")) return std::nullopt;
  return url;
}

SettingValue Secret(SettingValue value) {
  value.secret = true;
  return value;
}

std::vector<Setting> MakeTable() {
  constexpr int kMaxCount = 1'000'000;
  const Settings defaults;
  const Limits& limits = defaults.limits;
  const std::vector<std::string> log_levels = {"trace", "debug", "info", "warn", "error", "off"};
  return {
      {"socket", "The Unix socket to listen on. Default: the user's own.", SocketPath()},
      {"socket_mode",
       fmt::format("Who may connect; 666 admits every user. Default: {:o}.", defaults.socket_mode),
       Parsed("MODE", "an octal mode that lets the owner read and write, such as 600, 660 or 666",
              ParseMode, [](Settings& s, int64_t mode) { s.socket_mode = mode; })},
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
       OrAuto(Count(1024, [](Settings& s, int count) { s.threads = count; }),
              [](Settings& s) { s.threads = 0; })},
      {"kv_budget", "Memory for all KV caches, such as 2G. Default: a quarter of memory.",
       OrAuto(Size(4096 * kGiB, [](Settings& s, int64_t bytes) { s.kv_budget_bytes = bytes; }),
              [](Settings& s) { s.kv_budget_bytes = 0; })},
      {"log_level", fmt::format("How much to log. Default: {}.", defaults.log_level),
       Choice(log_levels, log_levels, &Settings::log_level)},

      {"limits.connections_per_user",
       fmt::format("Connections open at once. Default: {}.", limits.connections_per_user),
       Count(kMaxCount, [](Settings& s, int count) { s.limits.connections_per_user = count; })},
      {"limits.calls_per_user",
       fmt::format("Calls in flight at once. Default: {}.", limits.calls_per_user),
       Count(kMaxCount, [](Settings& s, int count) { s.limits.calls_per_user = count; })},
      {"limits.sessions_per_user",
       fmt::format("Sessions kept at once. Default: {}.", limits.sessions_per_user),
       Count(kMaxCount, [](Settings& s, int count) { s.limits.sessions_per_user = count; })},
      {"limits.request_bytes",
       fmt::format("The largest request. Default: {}.", FormatBytes(limits.request_bytes)),
       Size(kGiB, [](Settings& s, int64_t bytes) { s.limits.request_bytes = bytes; })},
      {"limits.session_idle",
       fmt::format("How long an unused session is kept. Default: {}h.",
                   limits.session_idle / std::chrono::hours(1)),
       Duration([](Settings& s, std::chrono::seconds time) { s.limits.session_idle = time; })},

      {"ane.timeout",
       fmt::format("How long a step may hang. Default: {}s.", defaults.ane.timeout.count()),
       Duration([](Settings& s, std::chrono::seconds time) { s.ane.timeout = time; })},
      {"ane.compile_pause",
       fmt::format("The wait after a failed compile. Default: {}s.",
                   defaults.ane.compile_pause.count()),
       Duration([](Settings& s, std::chrono::seconds time) { s.ane.compile_pause = time; })},
      {"ane.disk",
       fmt::format("Disk for models' programs. Default: {}.", FormatBytes(defaults.ane.disk_bytes)),
       Size(4096 * kGiB, [](Settings& s, int64_t bytes) { s.ane.disk_bytes = bytes; })},

      {"hub.endpoint",
       fmt::format("Where models come from. Default: {}.", defaults.hub.endpoint),
       Parsed("URL", "a URL that starts with https:// or http://", ParseEndpoint,
              [](Settings& s, const std::string& url) { s.hub.endpoint = url; }),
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
       Secret(Parsed("TOKEN", "a token in ASCII, without spaces", ParseVisibleAscii,
                     [](Settings& s, const std::string& token) { s.hub.token = token; })),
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
  if (value.store(given, environment, settings)) return absl::OkStatus();
  return Error(Reason::kInvalidRequest, "{}: {} is not allowed; expected {}", given.source,
               value.secret ? "the value" : fmt::format("'{}'", given.text), value.allowed);
}

std::span<const Setting> AllSettings() {
  static const std::vector<Setting> table = MakeTable();
  return table;
}

absl::Status FillDefaults(const Environment& environment, Settings& settings) {
  if (settings.threads == 0) settings.threads = DefaultThreadCount();
  if (settings.kv_budget_bytes == 0) settings.kv_budget_bytes = PhysicalMemoryBytes() / 4;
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
