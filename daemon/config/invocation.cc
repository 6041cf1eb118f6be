#include "daemon/config/invocation.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/strings/str_join.h"
#include "daemon/base/version.h"
#include "daemon/config/check_report.h"
#include "daemon/config/config_file.h"
#include "daemon/config/setting_table.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

// It has a flag and a variable like any other, but the file cannot name itself.
const Setting& ConfigSetting() {
  static const Setting setting = {
      "config", "The TOML file to read; /dev/null for none. Default: the user's own.", {"FILE"}};
  return setting;
}

std::vector<const Setting*> SettingsWithConfig() {
  std::vector<const Setting*> settings = {&ConfigSetting()};
  for (const Setting& setting : AllSettings()) settings.push_back(&setting);
  return settings;
}

std::string HelpText(const Environment& environment) {
  std::string flags;
  std::string keys;
  for (const Setting* setting : SettingsWithConfig()) {
    const std::string flag = setting->Flag();
    const std::string usage = (flag.empty() ? setting->key + " = " : flag + " ");
    (flag.empty() ? keys : flags) +=
        fmt::format("  {:<48} {}\n      {}\n", usage + setting->value.placeholder,
                    absl::StrJoin(setting->Variables(), ", "), setting->help);
  }
  const auto shown = [](const absl::StatusOr<fs::path>& path) {
    return path.ok() ? path->string() : std::string(MessageOf(path.status()));
  };
  return fmt::format(
      "Usage: anelmd [FLAG...]\n\n"
      "Serves language models to this machine's apps, over gRPC on a Unix socket.\n"
      "A flag overrides its variable, which overrides the config file. In the file, a flag's\n"
      "key is its name with _ for -, as in kv_budget = \"2G\".\n\n"
      "Flags:\n{}"
      "  --check\n      Check the settings, print the chief ones as JSON, and do not serve.\n"
      "  --version\n      Print the version.\n"
      "  -h, --help\n      Print this text.\n\n"
      "Settings without a flag:\n{}"
      "  [apps.\"NAME\"] connections, calls, sessions, kv\n"
      "      One app's own limits, by its executable's name or its label. Only in the file.\n\n"
      "The user's own paths:\n  config file  {}\n  socket       {}\n  state        {}\n",
      flags, keys, shown(environment.DefaultConfigFile()), shown(environment.DefaultSocket()),
      shown(environment.DefaultStateDir()));
}

absl::Status UnknownFlagError(std::string_view flag) {
  std::vector<std::string> flags = {"--check", "--help", "--version"};
  for (const Setting* setting : SettingsWithConfig()) {
    if (!setting->Flag().empty()) flags.push_back(setting->Flag());
  }
  const std::optional<std::string> near = NearestName(flag, flags);
  return Error(Reason::kInvalidRequest, "unknown {} '{}'; {}",
               flag.starts_with('-') ? "flag" : "argument", flag,
               near ? fmt::format("did you mean {}?", *near) : "anelmd --help lists the flags");
}

// Reads "--flag value" and "--flag=value". The last of a repeated flag wins.
absl::StatusOr<GivenValues> ReadFlags(std::span<const std::string_view> arguments) {
  const std::vector<const Setting*> settings = SettingsWithConfig();
  GivenValues values;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const size_t equals = arguments[i].find('=');
    const std::string flag(arguments[i].substr(0, equals));
    const auto found = std::ranges::find(settings, flag, &Setting::Flag);
    if (flag.empty() || found == settings.end()) return UnknownFlagError(flag);
    std::string_view text;
    if (equals != std::string_view::npos) {
      text = arguments[i].substr(equals + 1);
    } else if (i + 1 < arguments.size() && !arguments[i + 1].starts_with("--")) {
      text = arguments[++i];
    } else {
      return Error(Reason::kInvalidRequest, "{0} needs a value; write {0} {1}", flag,
                   (*found)->value.placeholder);
    }
    values[(*found)->key] = {std::string(text), flag};
  }
  return values;
}

GivenValues ReadVariables(const Environment& environment) {
  GivenValues values;
  for (const Setting* setting : SettingsWithConfig()) {
    for (const std::string& name : setting->Variables()) {
      if (const auto text = environment.Get(name)) values.insert({setting->key, {*text, name}});
    }
  }
  return values;
}

// Empty if there is none to read.
absl::StatusOr<fs::path> ChooseConfigFile(const GivenValues& flags, const GivenValues& variables,
                                          const Environment& environment) {
  std::error_code error;
  for (const GivenValues* values : {&flags, &variables}) {
    const auto found = values->find(ConfigSetting().key);
    if (found == values->end()) continue;
    const GivenValue& given = found->second;
    if (given.text == "/dev/null") return fs::path();
    const std::optional<fs::path> path = ResolvePath(given, environment);
    if (path && fs::status(*path, error).type() != fs::file_type::not_found) return *path;
    return Error(Reason::kInvalidRequest,
                 "{}: there is no file '{}'; name a TOML file, or /dev/null for none", given.source,
                 given.text);
  }
  fs::path usual = environment.DefaultConfigFile().value_or(fs::path());
  if (fs::symlink_status(usual, error).type() == fs::file_type::not_found) usual.clear();
  return usual;
}

absl::Status ApplyAll(const GivenValues& values, const Environment& environment,
                      Settings& settings) {
  for (const Setting& setting : AllSettings()) {
    if (const auto found = values.find(setting.key); found != values.end()) {
      RETURN_IF_ERROR(setting.Apply(found->second, environment, settings));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Invocation> ParseInvocation(int argc, const char* const* argv,
                                           const Environment& environment) {
  std::vector<std::string_view> arguments(argv + std::min(argc, 1), argv + argc);
  for (const std::string_view argument : arguments) {
    if (argument == "--help" || argument == "-h") return Invocation{HelpText(environment)};
    if (argument == "--version") return Invocation{fmt::format("anelmd {}\n", Version())};
  }
  const bool only_check = std::erase(arguments, "--check") > 0;
  ASSIGN_OR_RETURN(const GivenValues flags, ReadFlags(arguments));
  const GivenValues variables = ReadVariables(environment);

  Invocation invocation;
  Settings& settings = invocation.settings;
  settings.threads = 0;  // unset, for FillDefaults()
  ASSIGN_OR_RETURN(invocation.config_file, ChooseConfigFile(flags, variables, environment));
  if (!invocation.config_file.empty()) {
    ASSIGN_OR_RETURN(const ConfigFile file, ReadConfigFile(invocation.config_file));
    RETURN_IF_ERROR(ApplyAll(file.values, environment, settings));
    for (const auto& [setting, given] : file.app_values) {
      RETURN_IF_ERROR(setting.Apply(given, environment, settings));
    }
  }
  RETURN_IF_ERROR(ApplyAll(variables, environment, settings));
  RETURN_IF_ERROR(ApplyAll(flags, environment, settings));
  RETURN_IF_ERROR(FillDefaults(environment, settings));
  if (only_check) invocation.text = CheckReport(settings, invocation.config_file);
  return invocation;
}

}  // namespace anelmd
