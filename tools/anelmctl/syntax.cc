#include "tools/anelmctl/syntax.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "tools/anelmctl/command_line.h"
#include "tools/anelmctl/failure.h"

namespace anelmctl {

Option Option::Required() { return Option(option_->required()); }
Option Option::Repeated() { return Option(option_->take_all()); }
Option Option::Excludes(Option other) { return Option(option_->excludes(other.option_)); }
Option Option::Needs(Option other) { return Option(option_->needs(other.option_)); }
Option Option::Group(const std::string& heading) { return Option(option_->group(heading)); }

Arguments& Syntax::arguments() const { return line_->arguments; }

Syntax Syntax::Add(const std::string& name, Command* command, const std::string& summary,
                   const std::string& examples) {
  Syntax added(app_->add_subcommand(name, summary), *line_);
  added.app_->footer("Examples:\n" + examples);
  // The innermost command's callback runs first.
  added.app_->callback([line = line_, command] {
    if (line->command == nullptr) line->command = command;
  });
  added.AddGlobalOptions();
  return added;
}

void Syntax::AddGlobalOptions() {
  Flag("--json", line_->json, "Print the result, or the error, as JSON");
  Text("--socket", "PATH", arguments().client.socket,
       "The daemon's socket (default: ANELM_SOCKET, yours, the system's)");
  Text("--app", "LABEL", arguments().client.app, "Act as this app, which owns session names");
  app_->set_version_flag("--version", "", "Print the version and exit");
}

Option Syntax::Flag(const std::string& name, const std::string& help, std::function<void()> take) {
  return Option(app_->add_flag_callback(name, std::move(take), help));
}

Option Syntax::Value(const std::string& name, const std::string& type, const std::string& help,
                     const TakeValue& take) {
  CLI::Option* option = app_->add_option(name)->description(help)->type_name(type)->expected(1);
  return Option(option->each([take](const std::string& text) {
    try {
      take(text);
    } catch (const UsageError& error) {
      throw CLI::ValidationError(error.what());
    }
  }));
}

Option Syntax::Words(const std::string& name, const std::string& help) {
  return Option(app_->add_option(name, arguments().words, help)->type_name(""));
}

Option Syntax::Choice(const std::string& name, const std::vector<std::string>& choices,
                      const std::string& help, const TakeValue& take) {
  return Value(name, fmt::format("{}", fmt::join(choices, "|")), help,
               [choices, take](const std::string& text) {
                 if (std::find(choices.begin(), choices.end(), text) == choices.end()) {
                   throw UsageError(
                       fmt::format("needs one of {}, not '{}'", fmt::join(choices, ", "), text));
                 }
                 take(text);
               });
}

}  // namespace anelmctl
