// However a reply is cut into tokens, the same text, reasoning and calls come out.

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "daemon/chat/reply_parser.h"
#include "tests/support/files.h"

namespace anelmd::test {
namespace {

using Calls = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view kMarkers[] = {"<think>",      "</think>",     "<tool_call>",
                                         "</tool_call>", "[TOOL_CALLS]", "<|python_tag|>"};
constexpr size_t kLongestPiece = 6;

struct Case {
  std::string name, reply;
  std::optional<CallFormat> format;
  std::string text, reasoning;
  Calls calls;
  std::vector<std::string> stop;
  Thought thought = Thought::kMayOpen;
};

void PrintTo(const Case& one, std::ostream* out) { *out << one.name; }

const std::string kCity = R"({"city": "Å \"}{\\", "near": {"name": "日本"}})";
const std::string kCall = R"({"name": "weather", "arguments": )" + kCity + "}";
const std::string kTagged = "<tool_call>\n" + kCall + "\n</tool_call>";

const Case kCases[] = {
    {.name = "Plain", .reply = " Héllo 日本 🙂\n\n", .text = " Héllo 日本 🙂\n\n"},
    {.name = "Thought",
     .reply = "\n<think>\n é \n\n <tool_call> b \n</think>\n\n  日本 <think> ",
     .format = CallFormat::kTagged,
     .text = "  日本 <think> ",
     .reasoning = "é \n\n <tool_call> b"},
    {.name = "ThoughtOfTheTemplate",
     .reply = "\nSo é.\n</think>\n\nYes",
     .text = "Yes",
     .reasoning = "So é.",
     .thought = Thought::kOpen},
    {.name = "Stop",
     .reply = "<think>\n終わり\n</think>\n\n終 終わ 終わり more",
     .text = "終 終わ ",
     .reasoning = "終わり",
     .stop = {"終わり"}},
    {.name = "Tagged",
     .reply = "<think>\nHm\n</think>\n\nI  will. \n" + kTagged + "\n" + kTagged,
     .format = CallFormat::kTagged,
     .text = "I  will.",
     .reasoning = "Hm",
     .calls = {{"weather", kCity}, {"weather", kCity}},
     .stop = {"city", " \nX"}},
    {.name = "Listed",
     .reply =
         "[TOOL_CALLS] [" + kCall + R"(, {"name": "now", "arguments": {}, "id": "abcdefghi"}])",
     .format = CallFormat::kListed,
     .calls = {{"weather", kCity}, {"now", "{}"}}},
    {.name = "Bare",
     .reply = R"( {"type": "function", "name": "weather", "parameters": )" + kCity + "}",
     .format = CallFormat::kBare,
     .calls = {{"weather", kCity}}},
    {.name = "BareAfterAMarker",
     .reply = R"(<|python_tag|>{"name": "now", "parameters": {}})",
     .format = CallFormat::kBare,
     .calls = {{"now", "{}"}}},
    {.name = "JsonThatIsNoCall",
     .reply = R"( {"name": "nowhere", "parameters": {}} )",
     .format = CallFormat::kBare,
     .text = R"( {"name": "nowhere", "parameters": {}} )"},
    {.name = "CutBeforeItIsKnown",
     .reply = R"({"name": "weath)",
     .format = CallFormat::kBare,
     .text = R"({"name": "weath)"},
};

size_t MarkerLength(std::string_view text) {
  for (const std::string_view marker : kMarkers) {
    if (text.starts_with(marker)) return marker.size();
  }
  return 0;
}

// GPT-2's spelling of bytes as characters.
std::string ByteLevel(std::string_view bytes) {
  std::string spelling;
  for (const uint8_t byte : bytes) {
    char32_t character = byte;
    if (byte <= 32) character = 256 + byte;
    if (byte >= 127 && byte <= 160) character = 162 + byte;
    if (byte == 173) character = 323;
    AppendCharacter(character, spelling);
  }
  return spelling;
}

class ReplyCutsTest : public ::testing::TestWithParam<Case> {
 protected:
  // Makes a tokenizer in which every short run of the reply's bytes is a token.
  void SetUp() override {
    auto file = nlohmann::json::parse(Slurp(DataPath("models/qwen2/tokenizer.json")));
    auto& vocab = file["model"]["vocab"] = nlohmann::json::object();
    file["model"]["merges"] = file["added_tokens"] = nlohmann::json::array();
    const auto add = [&](const std::string& piece) {
      const auto [entry, fresh] = ids_.emplace(piece, ids_.size());
      if (fresh) vocab[ByteLevel(piece)] = entry->second;
    };
    for (size_t at = 0; at < reply_.size(); ++at) {
      for (size_t length = 1; length <= kLongestPiece; ++length) add(reply_.substr(at, length));
    }
    for (const std::string_view marker : kMarkers) add(std::string(marker));
    const auto tokenizer = Tokenizer::Create({.tokenizer_json = file.dump()});
    ASSERT_TRUE(tokenizer.ok()) << tokenizer.status();
    tokenizer_ = *tokenizer;

    form_ = {.stop = GetParam().stop,
             .thought = GetParam().thought,
             .thought_open = ids_.at("<think>"),
             .thought_close = ids_.at("</think>")};
    if (!GetParam().format) return;
    form_.calls = *CallSyntax::Create(*tokenizer_, *GetParam().format, {{"weather"}, {"now"}});
  }

  // A marker is always one token; `next_length` chooses the length of each other.
  void ExpectTheSame(const std::function<size_t(size_t at)>& next_length) {
    ReplyParser parser(*tokenizer_, {}, form_);
    ReplyDelta whole;
    std::string cuts;
    bool goes_on = true;
    for (size_t at = 0; at < reply_.size() && goes_on;) {
      size_t length = MarkerLength(reply_.substr(at));
      if (length == 0) {
        const size_t most = next_length(at);
        length = 1;
        while (length < most && at + length < reply_.size() &&
               MarkerLength(reply_.substr(at + length)) == 0) {
          ++length;
        }
      }
      ReplyDelta delta;
      goes_on = parser.Push(ids_.at(reply_.substr(at, length)), delta);
      ASSERT_TRUE(IsValidUtf8(delta.text) && IsValidUtf8(delta.reasoning));
      for (const CallDelta& call : delta.calls) ASSERT_TRUE(IsValidUtf8(call.arguments_json));
      whole.Append(delta);
      cuts += reply_.substr(at, length) + "¦";
      at += length;
    }
    parser.Finish(whole);
    Calls calls;
    for (const CallDelta& call : whole.calls) calls.emplace_back(call.name, call.arguments_json);
    ASSERT_EQ(whole.text, GetParam().text) << cuts;
    ASSERT_EQ(whole.reasoning, GetParam().reasoning) << cuts;
    ASSERT_EQ(calls, GetParam().calls) << cuts;
  }

  const std::string reply_ = GetParam().reply;
  std::map<std::string, TokenId> ids_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  ReplyForm form_;
};

TEST_P(ReplyCutsTest, ATokenOfAnyLengthAtAnyPlaceChangesNothing) {
  for (size_t place = 0; place < reply_.size(); ++place) {
    for (size_t length = 1; length <= kLongestPiece; ++length) {
      ASSERT_NO_FATAL_FAILURE(ExpectTheSame([&](size_t at) { return at == place ? length : 1; }));
    }
  }
}

TEST_P(ReplyCutsTest, RandomCutsChangeNothing) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    ASSERT_NO_FATAL_FAILURE(
        ExpectTheSame([&](size_t /*at*/) { return 1 + random() % kLongestPiece; }));
  }
}

INSTANTIATE_TEST_SUITE_P(, ReplyCutsTest, ::testing::ValuesIn(kCases),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace anelmd::test
