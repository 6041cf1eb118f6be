#include "daemon/config/value_kinds.h"

#include "absl/strings/ascii.h"
#include "daemon/config/values.h"
#include "daemon/platform/users.h"

namespace anelmd::value_kinds {
namespace {

namespace fs = std::filesystem;

std::string Trimmed(const std::string& text) {
  return std::string(absl::StripAsciiWhitespace(text));
}

template <typename Value>
std::optional<Value> Within(std::optional<Value> value, Value least, Value most) {
  return value && *value >= least && *value <= most ? value : std::nullopt;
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

std::optional<uint32_t> ParseUser(const std::string& text) {
  if (const auto id = ParseCount(text)) return Within<int64_t>(id, 0, UINT32_MAX - 1);
  return FindUserId(Trimmed(text));
}

SettingValue Also(const std::string& name, std::function<bool(const std::string&)> matches,
                  Reset set, SettingValue value) {
  value.allowed = name + ", or " + value.allowed;
  value.store = [store = std::move(value.store), matches = std::move(matches),
                 set = std::move(set)](const GivenValue& given, const Environment& environment,
                                       Settings& settings) {
    if (!matches(given.text)) return store(given, environment, settings);
    set(settings);
    return true;
  };
  return value;
}

}  // namespace

std::string Word(const std::string& text) { return absl::AsciiStrToLower(Trimmed(text)); }

SettingValue Count(int most, Setter<int> set) {
  const auto parse = [most](const std::string& text) {
    return Within<int64_t>(ParseCount(text), 1, most);
  };
  return Parsed("N", fmt::format("a whole number from 1 to {}", most), parse, std::move(set));
}

SettingValue Size(int64_t most, Setter<int64_t> set) {
  const auto parse = [most](const std::string& text) {
    return Within(ParseSize(text), kKiB, most);
  };
  return Parsed("SIZE",
                fmt::format("a size from {} to {}, written like 512M, 1GiB, 0.5GB or in bytes",
                            FormatBytes(kKiB), FormatBytes(most)),
                parse, std::move(set));
}

SettingValue Duration(Setter<std::chrono::seconds> set) {
  const auto parse = [](const std::string& text) {
    return Within<std::chrono::seconds>(ParseDuration(text), std::chrono::seconds(1),
                                        std::chrono::days(3650));
  };
  return Parsed("TIME", "a time from 1s to 3650d, written like 90s, 30m, 1h30m or 7d", parse,
                std::move(set));
}

SettingValue Mode(Setter<int64_t> set) {
  const auto parse = [](const std::string& text) {
    return Within<int64_t>(ParseCount(text, 8), 0600, 0777);
  };
  return Parsed("MODE", "an octal mode that lets the owner read and write, such as 600, 660 or 666",
                parse, std::move(set));
}

SettingValue Path(std::string placeholder, Setter<const fs::path&> set) {
  return {std::move(placeholder), "a path, in which only a leading ~/ is expanded",
          [set = std::move(set)](const GivenValue& given, const Environment& environment,
                                 Settings& settings) {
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

SettingValue Url(Setter<const std::string&> set) {
  return Parsed("URL", "a URL that starts with https:// or http://", ParseEndpoint, std::move(set));
}

SettingValue Token(Setter<const std::string&> set) {
  SettingValue value =
      Parsed("TOKEN", "a token in ASCII, without spaces", ParseVisibleAscii, std::move(set));
  value.secret = true;
  return value;
}

SettingValue User(Setter<uint32_t> set) {
  return Parsed("USER", "the name or id of a user of this machine", ParseUser, std::move(set));
}

SettingValue OrWord(const std::string& word, Reset set, SettingValue value) {
  const auto matches = [word](const std::string& text) { return Word(text) == word; };
  return Also(word, matches, std::move(set), std::move(value));
}

SettingValue OrZero(Reset set, SettingValue value) {
  const auto matches = [is_size = value.placeholder == "SIZE"](const std::string& text) {
    return ParseCount(text) == 0 ||
           (is_size ? ParseSize(text) == 0 : ParseDuration(text) == std::chrono::seconds(0));
  };
  return Also("0", matches, std::move(set), std::move(value));
}

SettingValue ListOf(char separator, Reset clear, SettingValue item) {
  item.placeholder = fmt::format("[{}, ...]", item.placeholder);
  item.separator = separator;
  item.clear = std::move(clear);
  return item;
}

}  // namespace anelmd::value_kinds
