#include <gmock/gmock.h>

#include <cmath>

#include "tools/anelmctl/input.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/messages_file.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

using anelm::Message;
using anelm::Role;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

TEST(MessagesFileTest, ReadsEveryFormOfMessage) {
  const MessagesFile file = ParseMessages(R"({"model": "ignored", "messages": [
      {"role": "developer", "content": "Be brief."},
      {"role": "user", "name": "n", "content": [{"type": "text", "text": "a"}, {"text": "\u00e9"}]},
      {"role": "assistant", "content": null, "reasoning_content": "hm", "tool_calls": [
          {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{\"x\":1}"}},
          {"name": "g", "arguments": {"z": 1.0, "a": null}}, {"function": {"name": "h"}}]},
      {"role": "tool", "tool_call_id": "1", "content": "ok"}],
      "add_generation_prompt": false, "tools": null})");
  const Message calls{
      .role = Role::kAssistant,
      .reasoning = "hm",
      .tool_calls = {
          {"1", "f", R"({"x":1})"}, {"", "g", R"({"z": 1.0, "a": null})"}, {"", "h", "{}"}}};
  EXPECT_THAT(file.chat.messages,
              ElementsAre(Message::System("Be brief."), Message{.text = "aé", .name = "n"}, calls,
                          Message::ToolResult("1", "ok")));
  EXPECT_FALSE(file.add_generation_prompt);
  EXPECT_EQ(file.chat.options, anelm::TemplateOptions{});
}

TEST(MessagesFileTest, ABareArrayWithABomAndCrLfIsEnough) {
  const MessagesFile file =
      ParseMessages("\xEF\xBB\xBF[\r\n{\"role\": \"user\", \"content\": \"Hi\"}\r\n]\r\n\r\n");
  EXPECT_THAT(file.chat.messages, ElementsAre(Message::User("Hi")));
  EXPECT_TRUE(file.add_generation_prompt);
}

TEST(MessagesFileTest, ToolsAndVariablesKeepKeyOrderAndNumberSpelling) {
  const std::string tool =
      R"({"z": [1.50, 1E3, -7, 123456789012345678901234], "a": "é\n", "m": {}})";
  MessagesFile file =
      ParseMessages(R"({"messages": [], "tools": [)" + tool +
                    R"(], "chat_template_kwargs": {"enable_thinking": true, "b": 0.10}})");
  EXPECT_THAT(file.chat.options.tools, ElementsAre(anelm::Tool{.definition_json = tool}));
  DisableThinking(file.chat.options);
  EXPECT_EQ(file.chat.options.variables_json, R"({"enable_thinking": false, "b": 0.10})");
}

TEST(MessagesFileTest, ErrorsNameThePlace) {
  const auto second = [](const std::string& message) {
    return R"([{"role": "user", "content": "a"}, )" + message + "]";
  };
  const std::pair<std::string, const char*> cases[] = {
      {second("7"), "messages[1] must be an object, not 7"},
      {second(R"({"content": "b"})"), "messages[1].role is missing"},
      {second(R"({"role": "robot"})"), R"(or tool, not "robot")"},
      {second(R"({"role": "user", "text": "b"})"), "messages[1].content is missing"},
      {second(R"({"role": "user", "content": 3})"), "messages[1].content must be"},
      {second(R"({"role": "user", "content": [{"type": "image_url"}]})"), "[1].content[0].type"},
      {second(R"({"role": "assistant", "tool_calls": [{"name": "f", "arguments": "{"}]})"),
       "messages[1].tool_calls[0].arguments: not valid JSON"},
      {second(R"({"role": "assistant", "tool_calls": [{"name": "f", "arguments": "[]"}]})"),
       "arguments must be an object"},
      {R"({"messages": "Hi"})", "messages must be an array"},
      {R"({"messages": [], "tools": ["f"]})", "tools[0] must be an object"},
      {R"({"messages": [], "add_generation_prompt": "no"})", "true or false"},
      {R"({"prompt": "Hi"})", "no messages"},
      {"[\n{,}]", "line 2, column 2"},
      {"", "not valid JSON"},
      {std::string(100000, '['), "deeper than 128"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { ParseMessages(entry.first); },
                ThrowsMessage<anelm::Error>(HasSubstr(entry.second)));
  }
}

TEST(JsonOutputTest, AShownSessionReadsBackAsAMessagesFile) {
  const anelm::SessionInfo session{
      .kind = anelm::SessionKind::kChat,
      .messages = {{.role = Role::kAssistant, .reasoning = "r", .tool_calls = {{"1", "f", "{}"}}},
                   Message::ToolResult("1", "\"x\"\n")},
      .options = {.tools = {{.definition_json = R"({"b": 1.0})"}},
                  .variables_json = R"({"a": 1})"}};
  const MessagesFile file = ParseMessages(ToJson(session).Dump());
  EXPECT_EQ(file.chat.messages, session.messages);
  EXPECT_EQ(file.chat.options, session.options);
}

TEST(JsonOutputTest, AReplyHasTheKeysThatScriptsRelyOn) {
  const anelm::GenerateResult result{.text = "a\x1b",
                                     .token_ids = {1, 2},
                                     .finish_reason = anelm::FinishReason::kLength,
                                     .usage = {9, 4, 2, 3, 1},
                                     .timings = {0s, 250ms, 2s},
                                     .model = "m",
                                     .backend = "cpu",
                                     .seed = UINT64_MAX};
  EXPECT_EQ(
      ToJson(result, /*simulated=*/false).Dump(),
      R"({"text": "a\u001b", "reasoning": "", "token_ids": [1, 2], "finish_reason": "length", )"
      R"("stop": "", "prompt_tokens": 9, "cached_tokens": 4, "generated_tokens": 2, )"
      R"("guessed_tokens": 3, "accepted_guesses": 1, "backend": "cpu", )"
      R"("model": "m", "seed": 18446744073709551615, "timings": {"load_seconds": 0, )"
      R"("prompt_seconds": 0.25, "generation_seconds": 2}, )"
      R"("fallback_reason": "", "context_full": false, "simulated": false, )"
      R"("message_id": "", "dropped_message_ids": [], "replayed": false, )"
      R"("tool_calls": [], "reasoning_tokens": 0, "logprobs": [], "warnings": []})");
}

TEST(JsonOutputTest, OddValuesStillMakeValidJson) {
  EXPECT_EQ(ErrorJson("R", "\xFF"), "{\"error\": {\"reason\": \"R\", \"message\": \"\uFFFD\"}}");
  EXPECT_EQ(Json(std::vector{0.7F, INFINITY, NAN}).Dump(), "[0.7, null, null]");
}

TEST(InputTest, TokenIdsComeAsWordsOrAsAJsonArray) {
  EXPECT_THAT(ParseTokenIds("1 20\r\n"), ElementsAre(1, 20));
  EXPECT_THAT(ParseTokenIds("[1,20, 3]"), ElementsAre(1, 20, 3));
  for (const char* bad : {"1 x", "1.5", "-1", "2147483648"}) {
    EXPECT_THROW(ParseTokenIds(bad), anelm::Error) << bad;
  }
}

TEST(RenderTest, NoControlCharacterReachesATerminal) {
  EXPECT_EQ(Harmless("a\x1b[2J\u009b\x7f\r\n\té😀"), "a\\u001b[2J\\u009b\\u007f\n\té😀");
  EXPECT_EQ(Harmless("\x9b|\xC0\x9B|\xE2\x82"), "\uFFFD|\uFFFD\uFFFD|\uFFFD\uFFFD");
  EXPECT_EQ(OneLine("a\r\n\tb"), "a\\r\\n\\tb");
}

TEST(RenderTest, QuantitiesRollOverAtTheirUnits) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(1536), "1.5 KiB");
  EXPECT_EQ(FormatBytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(FormatBytes(INT64_MAX), "8.0 EiB");
  EXPECT_EQ(FormatParameters(134'515'008), "135M");
  EXPECT_EQ(FormatParameters(999'900'000), "1.0B");
  EXPECT_EQ(FormatSpan(59s), "59s");
  EXPECT_EQ(FormatSpan(185s), "3m05s");
  EXPECT_EQ(FormatSpan(49h), "2d01h");
}

TEST(RenderTest, TablesAlignByCharactersNotBytes) {
  EXPECT_EQ(Table({{"NAME", "N"}, {"éé", "1"}, {"a\nbcd", "2"}}),
            "NAME    N\néé      1\na\\nbcd  2\n");
}

TEST(RenderTest, RatesLeaveOutCachedTokensAndTheFirstOfTheReply) {
  const std::string stats =
      FormatStats({.usage = {110, 10, 21}, .timings = {0s, 500ms, 2s}}, /*simulated=*/false);
  EXPECT_THAT(stats, HasSubstr("200.0 tokens/s"));
  EXPECT_THAT(stats, HasSubstr("10.0 tokens/s"));
}

TEST(RenderTest, ProgressShowsRateAndEtaAndFitsAnyWidth) {
  const anelm::Progress progress{anelm::Stage::kDownloading, 50 << 20, 200 << 20, "é\x1b"};
  EXPECT_EQ(ProgressLine(progress, 10 << 20, 79),
            "Downloading  25% [===         ]  50.0 MiB / 200.0 MiB  10.0 MiB/s  ETA 15s");
  EXPECT_THAT(ProgressLine(progress, 0, 120), testing::EndsWith("200.0 MiB  é\\u001b"));
  for (int columns = 0; columns < 130; ++columns) {
    EXPECT_LE(Columns(ProgressLine(progress, 1, columns)), columns);
  }
  EXPECT_EQ(ProgressLine({anelm::Stage::kReadingPrompt, 7, 0, ""}, 0, 79),
            "Reading the prompt  7 tokens");
}

}  // namespace
}  // namespace anelmctl
