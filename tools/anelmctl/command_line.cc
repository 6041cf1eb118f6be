#include "tools/anelmctl/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/grammar.h"
#include "tools/anelmctl/json.h"

namespace anelmctl {
namespace {

// Without CLI11's "REQUIRED" and "Excludes:", which crowd out the descriptions.
class PlainFormatter : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_name().empty() || option->get_items_expected_max() == 0
               ? ""
               : " " + option->get_type_name();
  }
};

class Parser {
 public:
  Parser() {
    app_.formatter(std::make_shared<PlainFormatter>());
    app_.require_subcommand(0, 1);
    app_.footer(R"(Examples:
  anelmctl run HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
  anelmctl chat HuggingFaceTB/SmolLM2-135M-Instruct
  anelmctl status --json

`anelmctl SUBCOMMAND --help` says more. The daemon, anelmd, must be running:
`anelmctl service install` has it start on demand.
Exit status: 0 for success, 1 for a failure, 2 for wrong usage, 130 for Ctrl-C.)");
    Syntax root(&app_, line_);
    root.AddGlobalOptions();
    AddReplyCommands(root);
    AddSessionCommands(root);
    AddModelCommands(root);
    AddTextCommands(root);
    AddAdminCommands(root);
    AddServiceCommands(root);
  }

  [[nodiscard]] const CLI::App& app() const { return app_; }

  CommandLine Parse(std::span<const char* const> given) {
    if (!given.empty()) line_.arguments.service.invoked_as = given[0];
    // `anelmctl help run` means `anelmctl run --help`.
    std::vector<const char*> words(given.begin(), given.end());
    if (words.size() > 1 && std::string_view(words[1]) == "help") {
      words.erase(words.begin() + 1);
      words.push_back("--help");
    }
    try {
      app_.parse(static_cast<int>(words.size()), words.data());
    } catch (const CLI::CallForHelp&) {
      return {.text = app_.help()};
    } catch (const CLI::CallForVersion&) {
      return {.text = VersionText()};
    } catch (const CLI::ExtrasError& error) {
      throw UsageError(fmt::format("{}; see `{} --help`", DescribeExtra(error), Chosen()));
    } catch (const CLI::ParseError& error) {
      throw UsageError(fmt::format("{}; see `{} --help`", error.what(), Chosen()));
    }
    if (line_.command == nullptr) {
      throw UsageError(fmt::format("a subcommand is needed\n\n{}", app_.help()));
    }
    return line_;
  }

 private:
  [[nodiscard]] std::string VersionText() const {
    if (line_.json) return Json::Object({{"version", anelm::Version()}}).Dump() + '\n';
    return fmt::format("anelmctl {}\n", anelm::Version());
  }

  [[nodiscard]] std::string DescribeExtra(const CLI::ExtrasError& error) const {
    for (const std::string& word : app_.remaining(/*recurse=*/true)) {
      if (word == "--") continue;
      if (word.starts_with('-')) {
        return fmt::format("there is no option '{}' (put -- before a text that starts with a dash)",
                           word);
      }
      return fmt::format("'{}' was not expected{}", word,
                         line_.arguments.text ? " (put quotes around a text with spaces)" : "");
    }
    return error.what();
  }

  // Such as "anelmctl session create".
  [[nodiscard]] std::string Chosen() const {
    std::string path = "anelmctl";
    for (auto chosen = app_.get_subcommands(); !chosen.empty();
         chosen = chosen[0]->get_subcommands()) {
      path += ' ' + chosen[0]->get_name();
    }
    return path;
  }

  CommandLine line_;
  CLI::App app_{"Runs language models through the anelm daemon.", "anelmctl"};
};

CommandInfo Describe(const CLI::App& app) {
  CommandInfo command{.name = app.get_name(), .summary = app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;  // hidden
    const int values = option->get_items_expected_max();
    // A validator adds its description after a colon.
    const std::string type = option->get_type_name();
    OptionInfo info{.type = values > 0 ? type.substr(0, type.find(':')) : "",
                    .help = option->get_description(),
                    .repeats = values > 1};
    if (values > 0 && info.type.empty()) info.type = option->get_single_name();
    for (const std::string& name : option->get_lnames()) info.names.push_back("--" + name);
    for (const std::string& name : option->get_snames()) info.names.push_back('-' + name);
    (info.names.empty() ? command.positionals : command.flags).push_back(std::move(info));
  }
  const auto shown = [](const CLI::App* child) { return !child->get_group().empty(); };
  for (const CLI::App* child : app.get_subcommands(shown))
    command.subcommands.push_back(Describe(*child));
  return command;
}

}  // namespace

CommandLine ParseCommandLine(std::span<const char* const> words) {
  // What follows is half a command line, which must not be parsed.
  if (words.size() > 1 && std::string_view(words[1]) == "__complete") {
    return {.command = Complete, .arguments = {.words = {words.begin() + 2, words.end()}}};
  }
  return Parser().Parse(words);
}

CommandInfo DescribeCommands() { return Describe(Parser().app()); }

}  // namespace anelmctl
