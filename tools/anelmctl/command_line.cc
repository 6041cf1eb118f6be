#include "tools/anelmctl/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <type_traits>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/json.h"

namespace anelmctl {
namespace {

// CLI11's own reading would take 010 for eight, and accept "nan".
template <typename Number>
Number ParseNumber(const std::string& text) {
  Number value{};
  const char* const end = text.data() + text.size();
  if constexpr (std::is_integral_v<Number>) {
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    if (error == std::errc() && stop == end) return value;
    throw CLI::ValidationError(fmt::format("needs a whole number {}up to {}, not '{}'",
                                           std::is_signed_v<Number> ? "" : "from 0 ",
                                           std::numeric_limits<Number>::max(), text));
  } else {
    char* stop = nullptr;
    value = std::strtof(text.c_str(), &stop);
    if (!text.empty() && stop == end && std::isfinite(value)) return value;
    throw CLI::ValidationError(fmt::format("needs a number such as 0.5, not '{}'", text));
  }
}

// An option that takes one value each time, exactly as it was typed.
CLI::Option* AddValue(CLI::App* app, const std::string& name, const std::string& type,
                      const std::string& help, const std::function<void(std::string)>& take) {
  return app->add_option(name)->description(help)->type_name(type)->expected(1)->each(take);
}

template <typename Text>
CLI::Option* AddText(CLI::App* app, const std::string& name, const std::string& type, Text& value,
                     const std::string& help) {
  return AddValue(app, name, type, help, [&value](std::string text) { value = std::move(text); });
}

template <typename Number>
void AddNumber(CLI::App* app, const std::string& flag, std::optional<Number>& value,
               const std::string& help) {
  AddValue(app, flag, std::is_integral_v<Number> ? "N" : "X", help,
           [&value](const std::string& text) { value = ParseNumber<Number>(text); })
      ->group("Sampling (the defaults are the model's own)");
}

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

`anelmctl SUBCOMMAND --help` says more. The daemon, anelmd, must be running.
Exit status: 0 for success, 1 for a failure, 2 for wrong usage, 130 for Ctrl-C.)");
    AddGlobalOptions(&app_);
    AddRun();
    AddChat();
    AddModelCommands();
    AddTextCommands();
    AddSessionCommands();
    Add(&app_, "status", Status, "Say whether the daemon answers, and what it holds",
        "  anelmctl status\n  anelmctl status --json > /dev/null || echo down");
    AddModel(Add(&app_, "selftest", SelfTest, "Test the Neural Engine, and print a report to share",
                 "  anelmctl selftest\n  anelmctl selftest HuggingFaceTB/SmolLM2-135M-Instruct"))
        ->required(false)
        ->description("A Hub repo id[@revision], or a folder; default: a small random model");
  }

  CommandLine Parse(std::span<const char* const> given) {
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
                         arguments_.text ? " (put quotes around a text with spaces)" : "");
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

  // Every level has these, so that they work in any place and show in every --help.
  void AddGlobalOptions(CLI::App* app) {
    app->add_flag_callback(
        "--json", [this] { line_.json = true; }, "Print the result, or the error, as JSON");
    AddText(app, "--socket", "PATH", arguments_.client.socket,
            "The daemon's socket (default: ANELM_SOCKET, yours, the system's)");
    AddText(app, "--app", "LABEL", arguments_.client.app,
            "Act as this app, which owns session names");
    app->set_version_flag("--version", "", "Print the version and exit");
  }

  CLI::App* Add(CLI::App* parent, const std::string& name, Command* command,
                const std::string& summary, const std::string& examples) {
    CLI::App* app = parent->add_subcommand(name, summary);
    app->footer("Examples:\n" + examples);
    if (command != nullptr) app->callback([this, command] { line_.command = command; });
    AddGlobalOptions(app);
    return app;
  }

  CLI::Option* AddModel(CLI::App* app) {
    return AddText(app, "MODEL", "", arguments_.model, "A Hub repo id[@revision], or a folder")
        ->required();
  }

  CLI::Option* AddSystem(CLI::App* app) {
    return AddText(app, "--system", "TEXT", arguments_.system, "A system message to put first");
  }

  CLI::Option* AddNoThink(CLI::App* app) {
    return app->add_flag("--no-think", arguments_.no_think,
                         "Ask a reasoning model to answer at once");
  }

  CLI::Option* AddMessages(CLI::App* app) {
    return AddText(app, "--messages", "FILE", arguments_.messages_file,
                   "OpenAI-style messages and tools, as JSON; - is standard input");
  }

  void AddNoFallback(CLI::App* app) {
    app->add_flag("--no-fallback", arguments_.generate.no_fallback,
                  "Do not let the CPU take over from the Neural Engine");
  }

  void AddReplyOptions(CLI::App* app) {
    anelm::GenerateOptions& options = arguments_.generate;
    anelm::Sampling& sampling = options.sampling;
    app->add_flag("--stats", arguments_.stats, "Print token counts and speed on standard error");
    AddNoFallback(app);
    AddValue(app, "--max-tokens", "N", "End the reply after N tokens (default 4096)",
             [&](const std::string& text) { options.max_tokens = ParseNumber<int32_t>(text); });
    AddValue(app, "--stop", "TEXT", "End the reply before this text; may be repeated",
             [&](std::string text) { options.stop.push_back(std::move(text)); })
        ->take_all();
    AddNumber(app, "--temperature", sampling.temperature, "0 always takes the likeliest token");
    AddNumber(app, "--top-k", sampling.top_k, "Keep the N likeliest tokens; 0 keeps all");
    AddNumber(app, "--top-p", sampling.top_p, "Keep the likeliest tokens that sum to X");
    AddNumber(app, "--min-p", sampling.min_p, "Drop tokens under X times the likeliest");
    AddNumber(app, "--repetition-penalty", sampling.repetition_penalty,
              "Above 1, discourage tokens seen before");
    AddNumber(app, "--presence-penalty", sampling.presence_penalty,
              "Subtract X from tokens in the reply");
    AddNumber(app, "--frequency-penalty", sampling.frequency_penalty,
              "Subtract X for each use in the reply");
    AddNumber(app, "--seed", sampling.seed, "Repeat a reply (default: random)");
    AddValue(app, "--logit-bias", "ID=BIAS",
             "Add to a token's logit (-100 forbids it); may be repeated",
             [&](const std::string& text) {
               const size_t equals = text.find('=');
               if (equals == std::string::npos) {
                 throw CLI::ValidationError("needs ID=BIAS, such as 504=-2.5, not '" + text + "'");
               }
               sampling.logit_bias[ParseNumber<int32_t>(text.substr(0, equals))] =
                   ParseNumber<float>(text.substr(equals + 1));
             })
        ->take_all()
        ->group(app->get_option("--seed")->get_group());
  }

  void AddRun() {
    CLI::App* run = Add(&app_, "run", Run, "Stream one reply",
                        R"(  anelmctl run HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
  git diff | anelmctl run ./my-model --system "Write a commit message."
  anelmctl run ./my-model --raw "def fib(n):" --temperature 0 --max-tokens 64
  anelmctl run ./my-model --session notes "And then?" --json
  anelmctl run ./my-model -- "--help means what?")");
    AddModel(run);
    AddText(run, "PROMPT", "", arguments_.text, "Default: standard input");
    run->add_flag("--raw", arguments_.raw, "Continue the text as it is, with no chat template")
        ->excludes(AddSystem(run))
        ->excludes(AddMessages(run))
        ->excludes(AddNoThink(run));
    AddText(run, "--session", "NAME", arguments_.session, "Take a turn in this existing session");
    AddReplyOptions(run);
  }

  void AddChat() {
    CLI::App* chat = Add(&app_, "chat", Chat, "Talk with a model, turn by turn",
                         R"(  anelmctl chat HuggingFaceTB/SmolLM2-135M-Instruct
  anelmctl chat ./my-model --session notes --system "Be brief."
  anelmctl chat ./my-model --json < questions.txt

In a chat, /help lists the commands, Ctrl-C stops a reply and Ctrl-D leaves.)");
    AddModel(chat);
    AddText(chat, "--session", "NAME", arguments_.session,
            "Create or resume this session, and keep it");
    AddSystem(chat);
    AddNoThink(chat);
    AddReplyOptions(chat);
  }

  void AddModelCommands() {
    AddModel(Add(&app_, "pull", Pull, "Download a model, or bring it up to date",
                 "  anelmctl pull HuggingFaceTB/SmolLM2-135M-Instruct"))
        ->description("A Hub repo id[@revision]");
    AddModel(Add(&app_, "models", Models, "List the models on this machine, or describe one",
                 "  anelmctl models\n  anelmctl models ./my-model --json"))
        ->required(false);
  }

  void AddTextCommands() {
    CLI::App* tokenize = Add(&app_, "tokenize", Tokenize, "Print the token ids of a text or a chat",
                             R"(  anelmctl tokenize ./my-model "Hello, world"
  anelmctl tokenize ./my-model < essay.txt | wc -w
  anelmctl tokenize ./my-model --messages chat.json --json | jq -r .text)");
    AddModel(tokenize);
    AddText(tokenize, "TEXT", "", arguments_.text, "Raw text; default: standard input")
        ->excludes(AddMessages(tokenize));

    CLI::App* detokenize = Add(&app_, "detokenize", Detokenize, "Print the text of token ids",
                               R"(  anelmctl detokenize ./my-model 19556 28 905
  anelmctl tokenize ./my-model --messages chat.json | anelmctl detokenize ./my-model)");
    AddModel(detokenize);
    detokenize->add_option("ID", arguments_.words, "Default: standard input")->type_name("");
    detokenize->add_flag("--skip-special", arguments_.skip_special, "Leave out control tokens");

    CLI::App* score =
        Add(&app_, "score", Score, "Print how likely each token of a text is",
            R"(  anelmctl score ./my-model " Paris" --context "The capital of France is"
  anelmctl score ./my-model --json < essay.txt | jq .perplexity)");
    AddModel(score);
    AddText(score, "TEXT", "", arguments_.text, "Raw text; default: standard input");
    AddText(score, "--context", "TEXT", arguments_.context, "What comes before, and is not scored");
    AddNoFallback(score);
  }

  void AddSessionCommands() {
    CLI::App* session =
        Add(&app_, "session", nullptr, "Manage the conversations that the daemon keeps",
            R"(  anelmctl session create ./my-model --name notes
  anelmctl run ./my-model --session notes "Remember the number 7."
  anelmctl session show notes)");

    CLI::App* create =
        Add(session, "create", CreateSession, "Start a session, and print its id",
            R"(  anelmctl session create ./my-model --name notes --system "Be brief.")");
    AddModel(create);
    AddText(create, "--name", "NAME", arguments_.session, "What to call it; else use its id");
    create->add_flag("--tokens", arguments_.token_session, "Keep raw text, not messages")
        ->excludes(AddSystem(create))
        ->excludes(AddNoThink(create));

    Add(session, "list", ListSessions, "List sessions, oldest first",
        "  anelmctl session list --all-apps")
        ->add_flag("--all-apps", arguments_.all_apps, "Include those of your other apps");

    CLI::App* show = Add(session, "show", ShowSession, "Print a session and its content",
                         "  anelmctl session show notes --json > chat.json");
    AddText(show, "SESSION", "", arguments_.session, "A name or an id")->required();

    Add(session, "rm", RemoveSessions, "Delete sessions", "  anelmctl session rm notes drafts")
        ->add_option("SESSION", arguments_.words, "Names or ids")
        ->type_name("")
        ->required();
  }

  CommandLine line_;
  Arguments& arguments_ = line_.arguments;
  CLI::App app_{"Runs language models through the anelm daemon.", "anelmctl"};
};

}  // namespace

CommandLine ParseCommandLine(std::span<const char* const> words) { return Parser().Parse(words); }

}  // namespace anelmctl
