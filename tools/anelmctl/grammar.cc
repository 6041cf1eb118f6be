// The options that many commands share, and the commands that read and write text.

#include "tools/anelmctl/grammar.h"

#include <type_traits>

#include "tools/anelmctl/values.h"

namespace anelmctl {
namespace {

constexpr char kSamplingGroup[] = "Sampling (the defaults are the model's own)";

template <typename Number>
void AddSampling(Syntax command, const std::string& flag, std::optional<Number>& value,
                 const std::string& help) {
  command
      .Value(flag, std::is_integral_v<Number> ? "N" : "X", help,
             [&value](const std::string& text) {
               if constexpr (std::is_integral_v<Number>) {
                 value = ParseWhole<Number>(text);
               } else {
                 value = ParseFloat(text);
               }
             })
      .Group(kSamplingGroup);
}

void AddNoFallback(Syntax command) {
  command.Flag("--no-fallback", command.arguments().generate.no_fallback,
               "Do not let the CPU take over from the Neural Engine");
}

void AddReplyOptions(Syntax command) {
  anelm::GenerateOptions& options = command.arguments().generate;
  anelm::Sampling& sampling = options.sampling;
  command.Flag("--stats", command.arguments().stats,
               "Print token counts and speed on standard error");
  AddNoFallback(command);
  command
      .Value("--draft", "MODEL",
             "A small model of the same family, whose guesses speed the reply up",
             [&](const std::string& text) { options.draft_model = text; })
      .Excludes(command.Flag("--no-speculation", options.no_speculation,
                             "Guess no tokens ahead; the reply is the same"));
  command.Value("--max-tokens", "N", "End the reply after N tokens (default 4096)",
                [&](const std::string& text) { options.max_tokens = ParseWhole<int32_t>(text); });
  command
      .Value("--stop", "TEXT", "End the reply before this text; may be repeated",
             [&](const std::string& text) { options.stop.push_back(text); })
      .Repeated();
  AddSampling(command, "--temperature", sampling.temperature, "0 always takes the likeliest token");
  AddSampling(command, "--top-k", sampling.top_k, "Keep the N likeliest tokens; 0 keeps all");
  AddSampling(command, "--top-p", sampling.top_p, "Keep the likeliest tokens that sum to X");
  AddSampling(command, "--min-p", sampling.min_p, "Drop tokens under X times the likeliest");
  AddSampling(command, "--repetition-penalty", sampling.repetition_penalty,
              "Above 1, discourage tokens seen before");
  AddSampling(command, "--presence-penalty", sampling.presence_penalty,
              "Subtract X from tokens in the reply");
  AddSampling(command, "--frequency-penalty", sampling.frequency_penalty,
              "Subtract X for each use in the reply");
  AddSampling(command, "--seed", sampling.seed, "Repeat a reply (default: random)");
  command
      .Value("--logit-bias", "ID=BIAS", "Add to a token's logit (-100 forbids it); may be repeated",
             [&](const std::string& text) {
               const size_t equals = text.find('=');
               if (equals == std::string::npos) {
                 throw UsageError("needs ID=BIAS, such as 504=-2.5, not '" + text + "'");
               }
               sampling.logit_bias[ParseWhole<int32_t>(text.substr(0, equals))] =
                   ParseFloat(text.substr(equals + 1));
             })
      .Repeated()
      .Group(kSamplingGroup);
}

void AddFiles(Syntax command, const std::string& help) {
  std::vector<std::string>& files = command.arguments().files;
  command.Value("--file", "FILE", help, [&](const std::string& path) { files.push_back(path); })
      .Repeated();
}

void AddEmbed(Syntax root) {
  anelm::EmbedOptions& options = root.arguments().embed;
  Syntax embed = root.Add("embed", Embed, "Turn texts into vectors, one to a line",
                          R"(  anelmctl embed Qwen/Qwen3-Embedding-0.6B "a cat" "a dog"
  anelmctl embed ./my-model --prompt-name query "Which animals purr?"
  anelmctl embed ./my-model --lines --dimensions 256 --json < sentences.txt)");
  AddModel(embed);
  embed.Words("TEXT", "Default: standard input, as one text");
  AddFiles(embed, "Embed this file too; may be repeated");
  embed.Flag("--lines", root.arguments().lines, "Take each line of a file or a pipe as a text");
  embed.Value("--dimensions", "N", "Keep only the first N values",
              [&](const std::string& text) { options.dimensions = ParseWhole<int32_t>(text, 1); });
  embed.Text("--prompt-name", "NAME", options.prompt_name,
             "Put this prompt of the model's before each text, such as query");
  embed.Flag("--truncate", options.truncate, "Cut a text that is too long, in place of failing");
  AddPriority(embed, "normal");
}

void AddRun(Syntax root) {
  Arguments& arguments = root.arguments();
  Syntax run = root.Add("run", Run, "Stream one reply",
                        R"(  anelmctl run HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
  git diff | anelmctl run ./my-model "Write a commit message for this."
  anelmctl run ./my-model "Who wrote this? Answer in JSON." --file mail.txt --schema person.json
  anelmctl run ./my-model "Is it raining in Oslo?" --tools tools.json
  anelmctl run --session trip --result "4 degrees, rain"
  anelmctl run ./my-model --raw "def fib(n):" --temperature 0 --max-tokens 64
  anelmctl run --session notes "And then?" --json
  anelmctl run ./my-model -- "--help means what?"

One argument alone is the prompt if it cannot be a model's name, as "Why not?" cannot.)");
  AddModel(run, std::string("the session's, or ") + kDefaultAlias);
  run.Text("PROMPT", "", arguments.text, "Follows any piped input; default: standard input");
  AddFiles(run, "Put this file before the prompt; may be repeated");
  const Option session =
      run.Text("--session", "SESSION", arguments.session, "Take a turn in this existing session");
  AddRequestId(run).Needs(session);
  std::vector<Option> for_chats = {AddSystem(run), AddMessages(run)};
  const Option raw =
      run.Flag("--raw", arguments.raw, "Continue the text as it is, with no chat template");
  Option suffix =
      run.Value("--suffix", "TEXT", "Fill the gap between the prompt and this text",
                [&](const std::string& text) { arguments.suffix = TextOrFile{text, false}; });
  Option suffix_file =
      run.Value("--suffix-file", "FILE", "The same, from a file",
                [&](const std::string& path) { arguments.suffix = TextOrFile{path, true}; });
  suffix.Excludes(session).Excludes(suffix_file.Excludes(session));
  for (const std::vector<Option>& more : {AddReplyShape(run), AddResults(run)}) {
    for_chats.insert(for_chats.end(), more.begin(), more.end());
  }
  for (Option option : for_chats) option.Excludes(raw).Excludes(suffix).Excludes(suffix_file);
  AddCacheScope(run).Excludes(session);
  AddPriority(run, "normal");
  AddReplyOptions(run);
}

void AddChat(Syntax root) {
  Syntax chat = root.Add("chat", Chat, "Talk with a model, turn by turn",
                         R"(  anelmctl chat HuggingFaceTB/SmolLM2-135M-Instruct
  anelmctl chat ./my-model --session notes --persist --system "Be brief."
  anelmctl chat --session notes
  anelmctl chat ./my-model --json < questions.txt

In a chat, /help lists the commands, Ctrl-C stops a reply and Ctrl-D leaves.)");
  AddModel(chat, std::string("the session's, or ") + kDefaultAlias);
  const Option session = chat.Text("--session", "SESSION", root.arguments().session,
                                   "Create or resume this session, and keep it");
  AddPersist(chat).Needs(session);
  AddOverflow(chat);
  AddSystem(chat);
  AddCacheScope(chat);
  AddPriority(chat, "interactive");
  AddReplyShape(chat);
  AddReplyOptions(chat);
}

}  // namespace

Option AddModel(Syntax command, const std::string& if_absent) {
  std::string help = "An alias, a Hub repo id[@revision] or a path";
  if (!if_absent.empty()) help += "; default: " + if_absent;
  Option option = command.Text("MODEL", "", command.arguments().model, help);
  return if_absent.empty() ? option.Required() : option;
}

Option AddSystem(Syntax command) {
  return command.Text("--system", "TEXT", command.arguments().system,
                      "A system message to put first");
}

Option AddMessages(Syntax command) {
  return command.Text("--messages", "FILE", command.arguments().messages_file,
                      "OpenAI-style messages and tools, as JSON; - is standard input");
}

Option AddPriority(Syntax command, const std::string& usual) {
  using anelm::Priority;
  return command.Choice(
      "--priority", std::vector{Priority::kInteractive, Priority::kNormal, Priority::kBackground},
      command.arguments().generate.priority, "Who goes first (default: " + usual + ")");
}

Option AddRequestId(Syntax command) {
  return command.Text("--request-id", "ID", command.arguments().generate.request_id,
                      "Make a retry safe: the session takes each id once");
}

Option AddCacheScope(Syntax command) {
  return command.Text("--cache-scope", "SCOPE", command.arguments().generate.cache_scope,
                      "Share cached prompts only with work of this scope");
}

Option AddPersist(Syntax command) {
  return command.Flag("--persist", command.arguments().persist,
                      "Keep the session on disk, so that it outlives the daemon");
}

Option AddOverflow(Syntax command) {
  using anelm::Overflow;
  return command.Choice("--overflow", std::vector{Overflow::kError, Overflow::kDropOldest},
                        command.arguments().overflow,
                        "What to do when the context is full (default: error)");
}

void AddReplyCommands(Syntax root) {
  AddRun(root);
  AddChat(root);
}

void AddTextCommands(Syntax root) {
  Arguments& arguments = root.arguments();
  Syntax tokenize = root.Add("tokenize", Tokenize, "Print the token ids of a text or a chat",
                             R"(  anelmctl tokenize ./my-model "Hello, world"
  anelmctl tokenize ./my-model < essay.txt | wc -w
  anelmctl tokenize ./my-model --messages chat.json --json | jq -r .text)");
  AddModel(tokenize);
  tokenize.Text("TEXT", "", arguments.text, "Raw text; default: standard input")
      .Excludes(AddMessages(tokenize));

  Syntax detokenize = root.Add("detokenize", Detokenize, "Print the text of token ids",
                               R"(  anelmctl detokenize ./my-model 19556 28 905
  anelmctl tokenize ./my-model --messages chat.json | anelmctl detokenize ./my-model)");
  AddModel(detokenize);
  detokenize.Words("ID", "Default: standard input");
  detokenize.Flag("--skip-special", arguments.skip_special, "Leave out control tokens");

  Syntax score =
      root.Add("score", Score, "Print how likely each token of a text is",
               R"(  anelmctl score ./my-model " Paris" --context "The capital of France is"
  anelmctl score ./my-model --json < essay.txt | jq .perplexity)");
  AddModel(score);
  score.Text("TEXT", "", arguments.text, "Raw text; default: standard input");
  score.Text("--context", "TEXT", arguments.context, "What comes before, and is not scored");
  AddNoFallback(score);
  AddCacheScope(score);
  AddPriority(score, "normal");
  AddEmbed(root);
}

}  // namespace anelmctl
