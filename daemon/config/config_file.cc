#include "daemon/config/config_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "daemon/base/files.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

// This also bounds how deep dotted keys can nest, and so the parser's use of the stack.
constexpr int64_t kMaxFileBytes = 32 * kKiB;

constexpr const char* kApps = "apps";

// As it would be typed after a flag. Nothing for a list, a table or a date.
std::optional<std::string> TextOf(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* number = node.as_integer()) return fmt::format("{}", number->get());
  return std::nullopt;
}

// A mode is read as octal digits, whether it is written 660 or 0o660.
bool IsOctalMode(const Setting& setting, const toml::node& node) {
  return setting.key == "socket_mode" && node.is_integer() &&
         node.as_integer()->flags() == toml::value_flags::format_as_octal;
}

bool IsTableName(const std::string& name) {
  return name == kApps || std::ranges::any_of(AllSettings(), [&](const Setting& setting) {
           return setting.key.starts_with(name + ".");
         });
}

std::string AdviceFor(const std::string& unknown_key) {
  std::vector<std::string> names = {kApps};
  for (const Setting& setting : AllSettings()) {
    names.push_back(setting.key);
    names.push_back(setting.key.substr(0, setting.key.find('.')));
  }
  const std::optional<std::string> near = NearestName(unknown_key, names);
  if (!near) return "anelmd --help lists the settings";
  if (IsTableName(*near)) return fmt::format("did you mean the table [{}]?", *near);
  if (const size_t dot = near->find('.'); dot != std::string::npos) {
    return fmt::format("did you mean '{}' under [{}]?", near->substr(dot + 1),
                       near->substr(0, dot));
  }
  const bool in_table = unknown_key.find('.') != std::string::npos;
  return fmt::format("did you mean '{}'{}?", *near, in_table ? ", above the first table" : "");
}

std::string LineOf(const toml::key& name, const fs::path& path) {
  return fmt::format("{}:{}", path.string(), name.source().begin.line);
}

absl::StatusOr<GivenValue> ValueOf(const toml::node& node, const Setting& setting,
                                   const std::string& source, const fs::path& path) {
  const auto text_of = [&](const toml::node& item) -> absl::StatusOr<std::string> {
    if (IsOctalMode(setting, item)) return fmt::format("{:o}", item.as_integer()->get());
    if (std::optional<std::string> text = TextOf(item)) return *std::move(text);
    return Error(Reason::kInvalidRequest, "{}: a list, table or date is not allowed; expected {}",
                 source, setting.value.allowed);
  };
  GivenValue given{.source = source, .folder = path.parent_path()};
  if (!node.is_array() || !setting.value.clear) {
    ASSIGN_OR_RETURN(given.text, text_of(node));
    return given;
  }
  given.items.emplace();
  for (const toml::node& item : *node.as_array()) {
    ASSIGN_OR_RETURN(given.items->emplace_back(), text_of(item));
  }
  return given;
}

absl::Status CollectApps(const toml::table& apps, const fs::path& path, ConfigFile& file) {
  for (const auto& [app, limits] : apps) {
    if (!limits.is_table()) {
      return Error(Reason::kInvalidRequest,
                   "{}: '{}' is under [apps], which holds only tables; put an app's limits under "
                   "[apps.\"NAME\"]",
                   LineOf(app, path), app.str());
    }
    const std::vector<Setting> settings = AppSettings(std::string(app.str()));
    for (const auto& [name, node] : *limits.as_table()) {
      const auto setting = std::ranges::find(settings, name.str(), &Setting::key);
      if (setting == settings.end()) {
        return Error(Reason::kInvalidRequest, "{}: the app '{}' has an unknown setting '{}'; {}",
                     LineOf(name, path), app.str(), name.str(),
                     node.is_table() ? "put quotes around a name that has dots"
                                     : "give connections, calls, sessions or kv");
      }
      const std::string source =
          fmt::format("{}: apps.\"{}\".{}", LineOf(name, path), app.str(), name.str());
      ASSIGN_OR_RETURN(GivenValue given, ValueOf(node, *setting, source, path));
      file.app_values.emplace_back(*setting, std::move(given));
    }
  }
  return absl::OkStatus();
}

absl::Status Collect(const toml::table& table, const std::string& prefix, const fs::path& path,
                     ConfigFile& file) {
  const std::span<const Setting> settings = AllSettings();
  for (const auto& [name, node] : table) {
    const std::string key = prefix + std::string(name.str());
    if (node.is_table() && IsTableName(key)) {
      RETURN_IF_ERROR(key == kApps ? CollectApps(*node.as_table(), path, file)
                                   : Collect(*node.as_table(), key + ".", path, file));
      continue;
    }
    const std::string line = LineOf(name, path);
    const auto setting = std::ranges::find(settings, key, &Setting::key);
    if (setting == settings.end()) {
      return Error(Reason::kInvalidRequest, "{}: unknown setting '{}'; {}", line, key,
                   AdviceFor(key));
    }
    ASSIGN_OR_RETURN(file.values[key],
                     ValueOf(node, *setting, fmt::format("{}: {}", line, key), path));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ConfigFile> ReadConfigFile(const fs::path& path) {
  ASSIGN_OR_RETURN(const std::string content, ReadFile(path, kMaxFileBytes));
  if (content.find('\0') != std::string::npos) {
    return Error(Reason::kInvalidRequest, "{} is not UTF-8 text; save it as UTF-8", path.string());
  }
  toml::table table;
  try {
    table = toml::parse(WithoutByteOrderMark(content));
  } catch (const toml::parse_error& error) {
    return Error(Reason::kInvalidRequest,
                 "{}:{}: {}; the file must be TOML in UTF-8, with quotes around any value but a "
                 "plain number, true or false",
                 path.string(), error.source().begin.line, error.description());
  }
  ConfigFile file;
  RETURN_IF_ERROR(Collect(table, "", path, file));
  return file;
}

}  // namespace anelmd
