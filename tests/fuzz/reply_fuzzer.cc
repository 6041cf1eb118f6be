// The input's first line is a digit that chooses the reply's form, and then a stop string. The rest
// is the reply, with a token for each byte or marker. No grammar holds it, so it may be any noise.

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "daemon/chat/reply_parser.h"
#include "daemon/model/description.h"
#include "daemon/text/utf8.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/files.h"

namespace anelmd::fuzz {
namespace {

constexpr std::array<std::string_view, 6> kMarkers = {
    "<think>", "</think>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "<|python_tag|>"};

std::shared_ptr<const Tokenizer> MakeTokenizer() {
  TokenizerData data = ReadModelDescription(test::DataPath("models/qwen2")).value().tokenizer;
  auto file = nlohmann::json::parse(data.tokenizer_json);
  for (const std::string_view marker : kMarkers) {
    auto token = file["added_tokens"].back();
    token.update({{"id", token["id"].get<int>() + 1}, {"content", marker}, {"special", false}});
    file["added_tokens"].push_back(token);
  }
  data.tokenizer_json = file.dump();
  return Tokenizer::Create(data).value();
}

std::map<std::string_view, TokenId> IdsByBytes(const Tokenizer& tokenizer) {
  std::map<std::string_view, TokenId> ids;
  for (TokenId id = 0; id < tokenizer.size(); ++id) {
    ids[tokenizer.vocabulary().entries()[id].bytes] = id;
  }
  return ids;
}

ReplyForm FormOf(std::string_view line, const Tokenizer& tokenizer) {
  const int choice = static_cast<uint8_t>(line[0] - '0');
  ReplyForm form{.thought = static_cast<Thought>(choice / 4 % 3),
                 .thought_open = *tokenizer.Find("<think>"),
                 .thought_close = *tokenizer.Find("</think>"),
                 .exact = choice / 12 % 2 == 1};
  if (line.size() > 1 && IsValidUtf8(line.substr(1))) form.stop.emplace_back(line.substr(1));
  if (choice % 4 < 3) {
    const auto format = static_cast<CallFormat>(choice % 4);
    form.calls = CallSyntax::Create(tokenizer, format, {{"now"}, {"nowhere"}}).value();
  }
  return form;
}

}  // namespace

bool Try(std::string_view input) {
  static const std::shared_ptr<const Tokenizer> tokenizer = MakeTokenizer();
  static const std::map<std::string_view, TokenId> ids = IdsByBytes(*tokenizer);
  const std::string_view line = TakeLine(input);
  if (line.empty()) return false;
  const ReplyForm form = FormOf(line, *tokenizer);

  ReplyParser parser(*tokenizer, {}, form);
  ReplyDelta whole;
  const auto add = [&](const ReplyDelta& delta) {
    ANELM_CHECK(IsValidUtf8(delta.text) && IsValidUtf8(delta.reasoning));
    for (const CallDelta& call : delta.calls) {
      ANELM_CHECK(IsValidUtf8(call.name) && IsValidUtf8(call.arguments_json));
    }
    whole.Append(delta);
  };
  for (bool goes_on = true; goes_on && !input.empty();) {
    std::string_view piece = input.substr(0, 1);
    for (const std::string_view marker : kMarkers) {
      if (input.starts_with(marker)) piece = marker;
    }
    input.remove_prefix(piece.size());
    ReplyDelta delta;
    goes_on = parser.Push(ids.at(piece), delta);
    add(delta);
  }
  ReplyDelta rest;
  parser.Finish(rest);
  add(rest);

  ANELM_CHECK(std::ssize(whole.calls) == parser.calls());
  for (int i = 0; i < parser.calls(); ++i) ANELM_CHECK(whole.calls[i].index == i);
  for (const std::string& stop : form.stop) ANELM_CHECK(whole.text.find(stop) == std::string::npos);
  return !whole.text.empty() || !whole.calls.empty();
}

}  // namespace anelmd::fuzz
