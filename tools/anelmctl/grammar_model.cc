#include "tools/anelmctl/grammar.h"
#include "tools/anelmctl/values.h"

namespace anelmctl {
namespace {

Option AddKeepAlive(Syntax command, std::optional<std::chrono::seconds>& value) {
  return command.Value("--keep-alive", "TIME",
                       "Unload it this long after its last use, such as 30m",
                       [&value](const std::string& text) {
                         value = std::chrono::ceil<std::chrono::seconds>(ParseSpan(text));
                       });
}

void AddLoading(Syntax root) {
  Arguments& arguments = root.arguments();
  Syntax load = root.Add("load", Load, "Bring a model into memory ahead of need",
                         R"(  anelmctl load HuggingFaceTB/SmolLM2-135M-Instruct --keep-alive 2h
  anelmctl load --pin)");
  AddModel(load, kDefaultAlias);
  AddKeepAlive(load, arguments.load.keep_alive);
  load.Flag("--pin", "Keep it until `anelmctl unload`", [&] { arguments.load.pin = true; })
      .Excludes(load.Flag("--unpin", "Undo --pin", [&] { arguments.load.pin = false; }));

  Syntax unload = root.Add("unload", Unload, "Take models out of memory",
                           "  anelmctl unload ./my-model\n  anelmctl unload --all");
  unload.Words("MODEL", "Replies in progress finish first")
      .Excludes(unload.Flag("--all", arguments.all, "Every model, also pinned ones"));
}

void AddAlias(Syntax root) {
  anelm::Alias& alias = root.arguments().alias;
  Syntax set = root.Add("alias", Alias, "Give a model a short name and settings of its own",
                        R"(  anelmctl alias default HuggingFaceTB/SmolLM2-135M-Instruct
  anelmctl alias quick ./my-model --weights int8 --context 2048 --keep-alive 1h
  anelmctl alias
  anelmctl alias rm quick

A command that names no model gets the alias `default`.)");
  set.Text("ALIAS", "", alias.name, "Its name; without one, list them all");
  const Option model = set.Value("MODEL", "", "What it stands for; without one, show the alias",
                                 [&](const std::string& text) {
                                   if (text.empty()) throw UsageError("is empty");
                                   alias.model = text;
                                 });
  set.Choice("--backend", {"auto", "ane", "coreml", "cpu"}, "What computes it",
             [&](const std::string& text) { alias.backend = text; })
      .Needs(model);
  set.Choice("--weights", {"auto", "fp16", "int8", "int4"}, "How its weights are held",
             [&](const std::string& text) { alias.weights = text; })
      .Needs(model);
  set.Value("--context", "N", "Hold at most N tokens",
            [&](const std::string& text) { alias.context_tokens = ParseWhole<int32_t>(text, 1); })
      .Needs(model);
  set.Value("--draft", "MODEL", "A small model of the same family, whose guesses speed it up",
            [&](const std::string& text) { alias.draft_model = text; })
      .Needs(model);
  AddKeepAlive(set, alias.keep_alive).Needs(model);
  set.Flag("--pin", alias.pinned, "Keep it in memory once it is loaded").Needs(model);

  set.Add("list", ListAliases, "List the aliases", "  anelmctl alias list");
  set.Add("rm", RemoveAliases, "Remove aliases, and leave their models",
          "  anelmctl alias rm quick")
      .Words("ALIAS", "Their names")
      .Required();
}

void AddPerplexity(Syntax root) {
  Arguments& arguments = root.arguments();
  Syntax command = root.Add("perplexity", Perplexity, "Measure how well models predict a text",
                            R"(  anelmctl perplexity ./my-model essay.txt
  anelmctl perplexity ./F16.gguf essay.txt --compare ./Q8_0.gguf --compare ./Q4_0.gguf

Lower is better. To compare --weights, give each an alias.)");
  AddModel(command);
  command.Text("FILE", "", arguments.text_file, "Text in UTF-8 or UTF-16; default: standard input");
  command
      .Value("--compare", "MODEL", "Measure this one too, against the first; may be repeated",
             [&](const std::string& text) { arguments.words.push_back(text); })
      .Repeated();
  const auto add_count = [&](const char* flag, std::optional<int32_t>& value, int32_t least,
                             const char* help) {
    command.Value(flag, "N", help, [&value, least](const std::string& text) {
      value = ParseWhole<int32_t>(text, least);
    });
  };
  add_count("--window", arguments.window, 2, "Read N tokens at a time (default 512)");
  add_count("--stride", arguments.stride, 1, "Move on by N tokens (default: half a window)");
  add_count("--max-tokens", arguments.generate.max_tokens, 1, "Score only the first N tokens");
  AddPriority(command, "normal");
}

}  // namespace

void AddModelCommands(Syntax root) {
  Arguments& arguments = root.arguments();
  AddModel(root.Add("models", Models, "List the models on this machine, or describe one",
                    "  anelmctl models\n  anelmctl models ./my-model --json"),
           "list them all");
  root.Add("pull", Pull, "Download a model, or bring it up to date",
           "  anelmctl pull HuggingFaceTB/SmolLM2-135M-Instruct")
      .Text("MODEL", "", arguments.model, "A Hub repo id[@revision]")
      .Required();

  Syntax remove = root.Add("rm", RemoveModel, "Remove a downloaded model from the disk",
                           "  anelmctl rm HuggingFaceTB/SmolLM2-135M-Instruct");
  remove.Text("MODEL", "", arguments.model, "A Hub repo id, or id@revision for one revision")
      .Required();
  remove.Flag("-f,--force", arguments.force,
              "Do not ask if another Hugging Face tool downloaded it");
  AddLoading(root);
  AddAlias(root);
  AddPerplexity(root);
}

}  // namespace anelmctl
