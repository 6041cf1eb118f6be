#include "tools/anelmctl/command_line.h"

#include <gmock/gmock.h>

#include "tools/anelmctl/completion.h"
#include "tools/anelmctl/default_model.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/values.h"

namespace anelmctl {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::ThrowsMessage;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

CommandLine Parse(std::vector<const char*> words) {
  words.insert(words.begin(), "anelmctl");
  return ParseCommandLine(words);
}

TEST(CommandLineTest, RepeatedFlagsTakeOneValueEachAsTyped) {
  const Arguments arguments =
      Parse({"run", "--stop", "[a,b]", "m", "--stop", "---", "--stop", "{}", "--logit-bias",
             "5=-1.5", "status", "--logit-bias=6=2", "--presence-penalty", "-1", "--seed", "010"})
          .arguments;
  EXPECT_EQ(arguments.model, "m");
  EXPECT_EQ(arguments.text, "status");
  EXPECT_THAT(arguments.generate.stop, ElementsAre("[a,b]", "---", "{}"));
  EXPECT_EQ(
      arguments.generate.sampling,
      (anelm::Sampling{.presence_penalty = -1, .logit_bias = {{5, -1.5}, {6, 2}}, .seed = 10}));
}

TEST(CommandLineTest, AnEmptyOrDashedPromptIsAPrompt) {
  EXPECT_EQ(Parse({"run", "m", ""}).arguments.text, "");
  EXPECT_EQ(Parse({"run", "m"}).arguments.text, std::nullopt);
  const CommandLine dashed = Parse({"run", "m", "--", "--json"});
  EXPECT_EQ(dashed.arguments.text, "--json");
  EXPECT_FALSE(dashed.json);
}

TEST(CommandLineTest, GlobalFlagsWorkAtEveryLevel) {
  for (const CommandLine& line : {Parse({"--json", "--socket", "s", "session", "rm", "list"}),
                                  Parse({"session", "--json", "--socket=s", "rm", "list"}),
                                  Parse({"session", "rm", "list", "--json", "--socket", "s"})}) {
    EXPECT_EQ(line.command, &RemoveSessions);
    EXPECT_THAT(line.arguments.words, ElementsAre("list"));
    EXPECT_TRUE(line.json);
    EXPECT_EQ(line.arguments.client.socket, "s");
  }
}

TEST(CommandLineTest, HelpDescribesTheChosenCommand) {
  EXPECT_THAT(Parse({"session", "create", "--help"}).text,
              testing::AllOf(HasSubstr("anelmctl session create"), HasSubstr("--tokens")));
}

TEST(CommandLineTest, MistakesAreUsageErrors) {
  const std::pair<std::vector<const char*>, const char*> cases[] = {
      {{}, "subcommand"},
      {{"session"}, "create"},
      {{"rnu"}, "rnu"},
      {{"tokenize"}, "MODEL"},
      {{"run", "m", "two", "words"}, "'words' was not expected (put quotes"},
      {{"run", "m", "--tempreature", "1"}, "no option '--tempreature'"},
      {{"run", "m", "--seed", "-1"}, "--seed"},
      {{"run", "m", "--temperature", "nan"}, "--temperature"},
      {{"run", "m", "--max-tokens", "1.5"}, "--max-tokens"},
      {{"run", "m", "--logit-bias", "5"}, "ID=BIAS"},
      {{"run", "m", "--raw", "--system", "s"}, "--raw"},
      {{"tokenize", "m", "t", "--messages", "f"}, "--messages"},
      {{"run", "m", "--priority", "high"}, "one of interactive, normal, background, not 'high'"},
      {{"run", "m", "--request-id", "r"}, "--session"},
      {{"chat", "m", "--persist"}, "--session"},
      {{"session", "fork", "a", "b", "--name", "c"}, "excludes"},
      {{"session", "rewind", "a", "0"}, "from 1"},
      {{"session", "rewind", "a", "2", "--keep", "1"}, "excludes"},
      {{"session", "replace", "a", "m1", "text", "--remove"}, "excludes"},
      {{"load", "m", "--keep-alive", "30"}, "such as 90s"},
      {{"unload", "m", "--all"}, "excludes"},
      {{"alias", "a", "--pin"}, "MODEL"},
      {{"alias", "a", ""}, "is empty"},
      {{"top", "--interval", "0"}, "from 50ms"},
      {{"completion", "fish"}, "bash, zsh"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { Parse(entry.first); }, ThrowsMessage<UsageError>(HasSubstr(entry.second)));
  }
}

TEST(CommandLineTest, AliasTellsItsSubcommandsFromNames) {
  EXPECT_EQ(Parse({"alias"}).command, &Alias);
  EXPECT_EQ(Parse({"alias", "rm", "quick"}).command, &RemoveAliases);
  EXPECT_EQ(Parse({"alias", "list"}).command, &ListAliases);
  const CommandLine line = Parse({"alias", "top", "run", "--weights", "int8", "--context", "512",
                                  "--backend", "cpu", "--keep-alive", "1h30m", "--pin"});
  EXPECT_EQ(line.command, &Alias);
  EXPECT_EQ(line.arguments.alias, (anelm::Alias{"top", "run", "cpu", "int8", 512, 90min, true}));
}

TEST(CommandLineTest, AnUnsetPinIsNotFalse) {
  EXPECT_EQ(Parse({"load"}).arguments.load.pin, std::nullopt);
  EXPECT_EQ(Parse({"load", "--unpin"}).arguments.load.pin, false);
  EXPECT_EQ(Parse({"top", "--interval", "0.5"}).arguments.interval, 500ms);
}

TEST(CommandLineTest, ALoneArgumentIsThePromptOnlyIfItCannotBeAModel) {
  for (const char* prompt : {"Why not?", "Why?", "What is a/b", "Note: a b", "你好"}) {
    EXPECT_TRUE(IsPlainlyPrompt(prompt)) << prompt;
  }
  for (const char* model : {"", "Hello", "qwen:0.6b", "org/repo@v1+x", "org/repo:a(1).gguf",
                            "./my modle", "/my modèle", "~/my model"}) {
    EXPECT_FALSE(IsPlainlyPrompt(model)) << model;
  }
}

TEST(ValuesTest, ASpanNeedsItsUnit) {
  EXPECT_EQ(ParseSpan("0"), 0s);
  EXPECT_EQ(ParseSpan("1.5h"), 90min);
  EXPECT_EQ(ParseSpan("1d2h3min4s5ms"), 26h + 184'005ms);
  for (const char* bad : {"", "5", "s", "-1s", "1.2.3s", "1w", "1h 5m", "3651d", "1e9s"}) {
    EXPECT_THROW(ParseSpan(bad), UsageError) << bad;
  }
}

Expectation After(const std::vector<std::string>& words) {
  static const CommandInfo root = DescribeCommands();
  return Expect(root, words);
}

std::vector<std::string> Offered(const std::vector<std::string>& words) {
  const Expectation expected = After(words);
  std::vector<std::string> offered;
  offered.reserve(expected.candidates.size());
  for (const Candidate& candidate : expected.candidates) offered.push_back(candidate.word);
  return offered;
}

TEST(CompletionTest, CommandsFlagsAndChoicesComeFromTheParser) {
  EXPECT_THAT(Offered({""}), IsSupersetOf({"run", "session", "log-level"}));
  EXPECT_THAT(Offered({"--json", "session", ""}), IsSupersetOf({"fork", "rm"}));
  EXPECT_THAT(Offered({"help", "session", ""}), Contains("fork"));
  EXPECT_THAT(Offered({"rm", "-"}), IsSupersetOf({"--force", "--help", "--json"}));
  EXPECT_THAT(Offered({"completion", ""}), ElementsAre("bash", "zsh"));
  EXPECT_THAT(Offered({"chat", "--overflow", ""}), ElementsAre("error", "drop-oldest"));
  EXPECT_THAT(Offered({"chat", "--overflow=d"}), ElementsAre("error", "drop-oldest"));
  EXPECT_THAT(Offered({"run", "m", "--", "--"}), IsEmpty());
  EXPECT_THAT(Offered({"alias", "quick", ""}), IsEmpty());
}

TEST(CompletionTest, AFlagsValueIsNotCountedAsAnArgument) {
  EXPECT_TRUE(After({"run", "--system", "session", "--stats", "--seed=1", ""}).models);
  EXPECT_FALSE(After({"run", "--stats", "m", ""}).models);
  EXPECT_TRUE(After({"run", "m", "--session", ""}).sessions);
  EXPECT_TRUE(After({"session", "rm", "a", "b", ""}).sessions);
  EXPECT_FALSE(After({"session", "fork", "a", ""}).sessions);
  EXPECT_TRUE(After({"tokenize", "m", "--messages", ""}).files);
  const Expectation expected = After({"--socket", "s", "alias", "--app=a", "rm", ""});
  EXPECT_TRUE(expected.aliases && !expected.models);
  EXPECT_EQ(expected.client.socket + expected.client.app, "sa");
}

TEST(CompletionTest, AShellLineIsSplitAsTheShellWould) {
  const ShellLine line = SplitShellLine(R"(a  b\ c 'd\ "'e "f\"\g" '' "h i)");
  EXPECT_THAT(line.words, ElementsAre("a", "b c", R"(d\ "e)", R"(f"\g)", "", "h i"));
  EXPECT_EQ(line.open_quote, '"');
  EXPECT_THAT(SplitShellLine("a ").words, ElementsAre("a", ""));
  EXPECT_THAT(SplitShellLine("a\\").words, ElementsAre("a"));
}

}  // namespace
}  // namespace anelmctl
