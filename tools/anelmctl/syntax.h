#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/render.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

// Declares commands and their options. A thin cover over CLI11, which is slow to compile.
//
// Completion reads the same declarations. It offers the choices of a type such as "a|b", files for
// FILE, PATH and DIR, and the daemon's names for a type or an argument MODEL, ALIAS or SESSION.
namespace anelmctl {

struct CommandLine;

// Takes one value, exactly as it was typed. Throws UsageError, as in "needs a number, not 'x'".
using TakeValue = std::function<void(const std::string&)>;

// A handle to a flag or a positional argument.
class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  Option Required();
  Option Repeated();
  Option Excludes(Option other);
  Option Needs(Option other);
  Option Group(const std::string& heading);

 private:
  CLI::Option* option_;
};

// A handle to a command. Parsing fills in `line`, which must outlive it.
class Syntax {
 public:
  Syntax(CLI::App* app, CommandLine& line) : app_(app), line_(&line) {}

  [[nodiscard]] CLI::App* app() const { return app_; }
  [[nodiscard]] Arguments& arguments() const;

  // A subcommand, with the global options. One that only has subcommands has no `command`.
  Syntax Add(const std::string& name, Command* command, const std::string& summary,
             const std::string& examples);

  // Every level has these, so that they work in any place and show in every --help.
  void AddGlobalOptions();

  Option Flag(const std::string& name, const std::string& help, std::function<void()> take);
  Option Flag(const std::string& name, bool& value, const std::string& help) {
    return Flag(name, help, [&value] { value = true; });
  }

  // A name without dashes is a positional argument.
  Option Value(const std::string& name, const std::string& type, const std::string& help,
               const TakeValue& take);

  template <typename Target>
  Option Text(const std::string& name, const std::string& type, Target& value,
              const std::string& help) {
    return Value(name, type, help, [&value](const std::string& text) { value = text; });
  }

  // All the remaining positional arguments, into Arguments::words.
  Option Words(const std::string& name, const std::string& help);

  // One of `choices`, as a word or as the enumerator that NameOf() calls so.
  Option Choice(const std::string& name, const std::vector<std::string>& choices,
                const std::string& help, const TakeValue& take);

  template <typename Enum, typename Target>
  Option Choice(const std::string& name, std::vector<Enum> choices, Target& value,
                const std::string& help) {
    std::vector<std::string> names;
    names.reserve(choices.size());
    for (const Enum choice : choices) names.emplace_back(NameOf(choice));
    return Choice(name, names, help,
                  [choices = std::move(choices), &value](const std::string& text) {
                    for (const Enum choice : choices) {
                      if (NameOf(choice) == text) value = choice;
                    }
                  });
  }

 private:
  CLI::App* app_;
  CommandLine* line_;
};

}  // namespace anelmctl
