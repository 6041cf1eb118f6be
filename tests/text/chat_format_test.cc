#include "daemon/text/chat_format.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/files.h"
#include "tests/support/status_matchers.h"
#include "tests/text/fixtures.h"

namespace anelmd {
namespace {

using Json = nlohmann::json;
using test::FailsWith;
using test::Must;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

ChatFormat Format(const std::string& source, const std::string& style = "llama3") {
  TokenizerData data = test::TinyTokenizerData(style);
  data.chat_templates["default"] = source;
  return {data, test::TinyTokenizer(style)};
}

std::vector<Message> Ask(std::string text) { return {{.parts = {TextPart{std::move(text)}}}}; }

std::vector<Message> AskAndCall(std::string arguments) {
  return {Ask("hi")[0],
          {.role = Role::kAssistant,
           .parts = {ToolCallPart{"a1b2c3d4e", "clock", std::move(arguments)}}}};
}

absl::StatusOr<Prompt> Render(const std::string& source, const TemplateOptions& options = {}) {
  return Format(source).Encode(Ask("hi"), options, true);
}

std::string Repeat(const std::string& text, int times) {
  std::string repeated;
  while (times-- > 0) repeated += text;
  return repeated;
}

void ExpectChats(const std::string& fixture) {
  for (const auto& item : test::TextFixture(fixture).items()) {
    SCOPED_TRACE(item.key());
    const Json& expected = item.value();
    const std::string name = expected.at("template");
    const std::string source = test::Slurp(test::DataPath("text/templates") / (name + ".jinja"));
    const test::Chat chat = test::ReadChat(expected.at("chat"));
    const auto encode = [&](const std::string& style) {
      return Format(source, style).Encode(chat.messages, chat.options, chat.add_generation_prompt);
    };
    if (expected.contains("refusal")) {
      EXPECT_TRUE(FailsWith(encode("llama3"), Reason::kTemplateRejected,
                            expected.at("refusal").get<std::string>()));
      continue;
    }
    for (const auto& ids : expected.at("ids").items()) {
      const Prompt prompt = Must(encode(ids.key()));
      EXPECT_EQ(prompt.text, expected.at("text").get<std::string>());
      EXPECT_EQ(prompt.tokens, ids.value().get<std::vector<TokenId>>()) << ids.key();
    }
  }
}

TEST(ChatFormatTest, GivesTheTextAndIdsOfTransformers) { ExpectChats("chats.json"); }

TEST(ChatFormatTest, TemplatesBehaveAsInPython) {
  const Json& fixture = test::TextFixture("snippets.json");
  test::Chat chat = test::ReadChat(fixture.at("chat"));
  chat.options.variables_json = fixture.at("values");
  for (const Json& snippet : fixture.at("snippets")) {
    const std::string source = snippet.at("source");
    const auto prompt = Format(source).Encode(chat.messages, chat.options, false);
    if (snippet.at("text").is_null()) {
      EXPECT_TRUE(FailsWith(prompt, Reason::kTemplateRejected)) << source;
    } else {
      EXPECT_EQ(prompt.ok() ? prompt->text : prompt.status().ToString(),
                snippet.at("text").get<std::string>())
          << source;
    }
  }
}

TEST(ChatFormatTest, NowIsTheTimeInTheOptions) {
  // Noon on 15 March 2030 in UTC, which is in March everywhere.
  EXPECT_EQ(
      Must(Render("{{ strftime_now('%b %Y %S.%f%z %%z') }}", {.unix_time = 1'899'806'400})).text,
      "Mar 2030 00.000000 %z");
}

TEST(ChatFormatTest, ToolsChooseTheToolUseTemplate) {
  const ChatFormat format({.chat_templates = {{"default", "plain"}, {"tool_use", "tools"}}},
                          test::TinyTokenizer("llama3"));
  EXPECT_EQ(Must(format.Encode(Ask("hi"), {}, true)).text, "plain");
  EXPECT_EQ(Must(format.Encode(Ask("hi"), {.tools_json = {"{}"}}, true)).text, "tools");
}

TEST(ChatFormatTest, ContentIsNullForATemplateThatPrintsCallsOnlyThen) {
  const ChatFormat format = Format(
      "{% for m in messages if m.content is none %}{{ m.tool_calls[0].function.arguments }}{% "
      "endfor %}");
  EXPECT_EQ(Must(format.Encode(AskAndCall(R"({"a":1})"), {}, true)).text, R"({"a":1})");
}

TEST(ChatFormatTest, AMissingOrBrokenTemplateFailsOnlyWhenUsed) {
  const ChatFormat base({}, test::TinyTokenizer("llama3"));
  EXPECT_TRUE(FailsWith(base.Encode(Ask("hi"), {}, true), Reason::kNoChatTemplate, "raw text"));
  EXPECT_TRUE(FailsWith(Render("\n{% if tool_calls"), Reason::kTemplateRejected, "syntax", ":2"));
  EXPECT_TRUE(FailsWith(Render("caf\xE9"), Reason::kTemplateRejected, "utf-8"));
}

TEST(ChatFormatTest, NamesTheMalformedPartOfARequest) {
  const ChatFormat format = Format("text");
  const auto with = [&](const TemplateOptions& options) {
    return format.Encode(Ask("hi"), options, true);
  };
  constexpr Reason kInvalid = Reason::kInvalidRequest;
  EXPECT_TRUE(FailsWith(format.Encode({}, {}, true), Reason::kEmptyPrompt));
  EXPECT_TRUE(FailsWith(format.Encode(Ask("\xFF"), {}, true), kInvalid, "message 1", "UTF-8"));
  EXPECT_TRUE(
      FailsWith(format.Encode(AskAndCall("{,"), {}, true), kInvalid, "message 2", "byte 2"));
  EXPECT_TRUE(FailsWith(with({.tools_json = {"{}", "[]"}}), kInvalid, "tool 2", "not an object"));
  EXPECT_TRUE(FailsWith(with({.tools_json = {R"({"a": "\ud800"})"}}), kInvalid, "malformed"));
  EXPECT_TRUE(FailsWith(with({.variables_json = "1"}), kInvalid, "variables", "not an object"));
  EXPECT_TRUE(FailsWith(with({.variables_json = R"({"messages": []})"}), kInvalid, "'messages'"));
  EXPECT_TRUE(
      FailsWith(with({.variables_json = Repeat(R"({"a":)", 100'000)}), kInvalid, "64 deep"));
}

TEST(ChatFormatTest, PublishedTemplatesShowAToolCallOrIgnoreIt) {
  const auto samples = test::ModelSamples();
  if (!samples) GTEST_SKIP() << "ANELM_MODEL_SAMPLES is not set";
  int with_calls = 0;
  for (const auto& file : std::filesystem::directory_iterator(*samples / "templates")) {
    const std::string source = test::Slurp(file.path());
    const Prompt prompt = Must(Format(source).Encode(AskAndCall(R"({"zone": "UTC"})"), {}, true));
    if (source.find("tool_calls") == std::string::npos) continue;
    EXPECT_THAT(prompt.text, HasSubstr(R"({"zone": "UTC"})")) << file.path();
    ++with_calls;
  }
  EXPECT_GT(with_calls, 0);
}

// The expected ids come from tokenizers in which the control tokens are spelled otherwise.
TEST(ControlTokenTest, ASpellingInARequestStaysText) { ExpectChats("spellings.json"); }

TEST(ControlTokenTest, ASpellingStaysTextWhenSplitOrEscaped) {
  const TokenId close = test::TinyTokenizer("llama3")->Find("<|close|>").value();
  const std::vector<Message> parts = {{.parts = {TextPart{"<|clo"}, TextPart{"se|>"}}}};
  const Prompt prompt =
      Must(Format("{{ messages[0].content }} {{ v | tojson(true) }} {{ [v] }} {{ v | length }}")
               .Encode(parts, {.variables_json = R"({"v": "\u003c|close|>"})"}, true));
  EXPECT_EQ(prompt.text, R"(<|close|> "<|close|>" ['<|close|>'] 9)");
  EXPECT_THAT(prompt.tokens, Not(Contains(close)));
}

TEST(ControlTokenTest, MergesCannotReachAControlTokenEither) {
  const TokenizerData data = {
      .tokenizer_json = R"({"model": {"type": "BPE", "merges": [["<", "s"], ["<s", ">"]],
                            "vocab": {"<s>": 0, "<": 1, "s": 2, ">": 3, "<s": 4}}})",
      .special_tokens = {{"bos_token", "<s>"}},
      .chat_templates = {{"default", "{{ bos_token + messages[0].content }}"}}};
  const ChatFormat format(data, Must(Tokenizer::Create(data)));
  EXPECT_THAT(Must(format.Encode(Ask("<s>"), {}, true)).tokens, testing::ElementsAre(0, 1, 2, 3));
}

TEST(ControlTokenTest, AMarkerWithoutBracketsIsKnownFromTheTemplate) {
  TokenizerData data = test::TinyTokenizerData("llama3");
  data.tokenizer_config_json =
      R"({"added_tokens_decoder": {"900": {"content": "USER:"}, "901": {"content": "says"}}})";
  data.chat_templates["default"] = "USER: says {{ messages[0].content }}";
  const auto tokenizer = Must(Tokenizer::Create(data));
  const Prompt prompt = Must(ChatFormat(data, tokenizer).Encode(Ask("USER: says"), {}, true));
  EXPECT_THAT(prompt.tokens, Contains(tokenizer->Find("USER:").value()).Times(1));
  EXPECT_THAT(prompt.tokens, Contains(tokenizer->Find("says").value()).Times(2));
}

TEST(ControlTokenTest, ARefusalQuotesTheSpelling) {
  EXPECT_TRUE(FailsWith(
      Format("{{ raise_exception('no ' + messages[0].content) }}").Encode(Ask("</s>"), {}, true),
      Reason::kTemplateRejected, "conversation: no </s>;"));
}

TEST(TemplateLimitTest, ALongConversationIsWithinThem) {
  const std::vector<Message> messages(5000, Ask("the cat sat on the mat")[0]);
  const ChatFormat format = Format(test::Slurp(test::DataPath("text/templates/turns.jinja")));
  EXPECT_THAT(Must(format.Encode(messages, {}, false)).tokens,
              Contains(test::TinyTokenizer("llama3")->Find("<|open|>").value()).Times(5000));
}

TEST(TemplateLimitTest, OutputIsBoundedEvenWhenTheInputPaysForMuchWork) {
  const ChatFormat format = Format("{% for a in range(20) %}{{ messages[0].content }}{% endfor %}");
  EXPECT_TRUE(FailsWith(format.Encode(Ask(std::string(4 << 20, 'x')), {}, true),
                        Reason::kTemplateRejected, "64 MiB"));
}

TEST(TemplateLimitTest, TheDeepestSourceThatIsAllowedCompiles) {
  const std::string chain =
      "{{ " + Repeat("not ", 1000) + "x }}{{ x" + Repeat("|trim", 500) + " }}";
  const std::string source = Repeat("{% if true %}", 140) + "{% if x %}" +
                             Repeat("{% elif x %}", 512) + "{% else %}" + chain +
                             Repeat("{% endif %}", 141);
  EXPECT_EQ(Must(Render(source)).text, "False");
}

TEST(TemplateLimitTest, ARunawayTemplateIsRejected) {
  const auto again = [](const std::string& first, const std::string& next) {
    return "{% set ns = namespace(x=" + first +
           ") %}{% for i in range(100000) %}{% set ns.x = " + next + " %}{% endfor %}{{ ns }}";
  };
  const std::string big = "{% set big = 'x' * 1000000 %}";
  const std::vector<std::pair<std::string, const char*>> runaways = {
      {"{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "work"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"},
      {"{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "recursion"},
      {big + "{% for a in range(99999) %}{{ big }}{% endfor %}", "work"},
      {again("'x'", "ns.x ~ ns.x"), ""},
      {again("1", "[ns.x]"), "nested"},
      {again("1", "dict(a=ns.x)"), "nested"},
      {again("1", "[ns.x, ns.x]"), "work"},
      {again("1", "ns"), "namespace"},
      {again("1", "loop"), "loop"},
      {big + "{{ ([big] * 99999) | join }}", "64 MiB"},
      {big + "{{ range(99999) | join(big) }}", "work"},
      {big + "{{ big | replace('x', big) }}", "work"},
      {big + "{{ big.replace('', big) }}", "work"},
      {big + "{{ ('{0}' * 99999).format(big) }}", "work"},
      {"{{ '{:99999999999}'.format(1) }}", "work"},
      {"{{ '%99999999999d' | format(1) }}", ""},
      {"{{ 'a\nb' | indent(99999999999) }}", "work"},
      {"{{ [1] | tojson(indent=99999999999) }}", "work"},
      {"{{ [1] | batch(99999999999, 0) }}", "work"},
      {"{{ [1] | slice(99999999999) }}", ""},
      {"{{ " + Repeat("(", 500) + "1" + Repeat(")", 500) + " }}", "recursion"},
      {"{{ " + Repeat("-", 100'000) + "1 }}", "too complex"},
      {"{% if x %}" + Repeat("{% elif x %}", 10'000) + "{% endif %}", "too complex"},
      {Repeat("x", 300'000), "256 KiB"},
      {"{% include 'other.jinja' %}", "include"},
  };
  for (const auto& [source, words] : runaways) {
    EXPECT_TRUE(FailsWith(Render(source), Reason::kTemplateRejected, words))
        << source.substr(0, 200);
  }
}

}  // namespace
}  // namespace anelmd
