#include <gmock/gmock.h>

#include <random>

#include "daemon/text/stop_matcher.h"
#include "daemon/text/stream_decoder.h"
#include "daemon/text/utf8.h"
#include "tests/support/status_matchers.h"
#include "tests/text/fixtures.h"

namespace anelmd {
namespace {

using Ids = std::vector<TokenId>;
using test::Must;
using test::TinyTokenizer;

TEST(Utf8Test, AcceptsTheEdgesOfEachLengthAndNothingBeyond) {
  for (const char* text : {"", "\x7F", "\xC2\x80", "\xDF\xBF", "\xE0\xA0\x80", "\xED\x9F\xBF",
                           "\xEE\x80\x80", "\xF0\x90\x80\x80", "\xF4\x8F\xBF\xBF"}) {
    EXPECT_TRUE(IsValidUtf8(text)) << text;
  }
  for (const char* text :
       {"\x80", "\xC1\xBF", "\xC2", "\xC2z", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xE1\x80",
        "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\xF5\x80\x80\x80", "a\xFF"}) {
    EXPECT_FALSE(IsValidUtf8(text)) << testing::PrintToString(text);
  }
}

TEST(Utf8Test, EachBrokenStartOfACharacterBecomesOneReplacement) {
  std::string text;
  Utf8Assembler assembler;
  assembler.Push("x\xF0\x9F\x90\xE7\x8C\xC3y\x80\xBFz\xED\xA0\xE7", text);
  assembler.Finish(text);
  EXPECT_EQ(text, "x\uFFFD\uFFFD\uFFFDy\uFFFD\uFFFDz\uFFFD\uFFFD\uFFFD");
}

TEST(StreamDecoderTest, ChunksAreValidAndAddUpToTheWholeDecoding) {
  std::mt19937 random(1);
  for (const std::string& style : test::TokenizerStyles()) {
    const auto tokenizer = TinyTokenizer(style);
    const Ids real = Must(tokenizer->Encode(" the 猫</s> café 🐈 cat", true));
    for (int round = 0; round < 200; ++round) {
      Ids ids;
      for (const TokenId token : real) {
        if (random() % 8 == 0) ids.push_back(static_cast<TokenId>(random() % tokenizer->size()));
        if (random() % 8 != 0) ids.push_back(token);
      }
      // A decoder that takes over midway must go on as the first would have.
      const size_t handover = random() % (ids.size() + 1);
      StreamDecoder decoder(*tokenizer, {});
      std::string text;
      for (size_t i = 0; i < ids.size(); ++i) {
        if (i == handover) decoder = StreamDecoder(*tokenizer, std::span(ids).first(i));
        const std::string chunk = decoder.Push(ids[i]);
        ASSERT_TRUE(IsValidUtf8(chunk));
        text += chunk;
      }
      ASSERT_EQ(text + decoder.Finish(), Must(tokenizer->Decode(ids, false))) << style;
    }
  }
}

TEST(StreamDecoderTest, OnlyAContinuationKeepsItsLeadingSpace) {
  const auto tokenizer = TinyTokenizer("llama2");
  const TokenId cat = tokenizer->Find("▁cat").value();
  EXPECT_EQ(StreamDecoder(*tokenizer, {}).Push(cat), "cat");
  EXPECT_EQ(StreamDecoder(*tokenizer, Must(tokenizer->Encode("the", true))).Push(cat), " cat");
}

TEST(StreamDecoderTest, HoldsBackOnlyAnUnfinishedCharacter) {
  const auto tokenizer = TinyTokenizer("llama2");
  StreamDecoder decoder(*tokenizer, {});
  const auto push = [&](const char* token) { return decoder.Push(tokenizer->Find(token).value()); };
  EXPECT_EQ(push("<0xE7>"), "");
  EXPECT_EQ(push("<0x8C>"), "");
  EXPECT_EQ(decoder.Push(tokenizer->size()), "");
  EXPECT_EQ(push("<0xAB>"), "猫");
  EXPECT_EQ(push("<0xE7>"), "");
  for (int i = 0; i < 100'000; ++i) ASSERT_EQ(push("<0xE7>"), "\uFFFD");
  EXPECT_EQ(decoder.Finish(), "\uFFFD");
  EXPECT_EQ(decoder.Finish(), "");
}

// What may be shown of `text` so far, and the stop string that ended it.
std::pair<std::string, std::optional<std::string>> NaiveCut(const std::string& text,
                                                            const std::vector<std::string>& stops) {
  for (size_t end = 1; end <= text.size(); ++end) {
    for (size_t start = 0; start < end; ++start) {
      const std::string part = text.substr(start, end - start);
      if (std::count(stops.begin(), stops.end(), part) > 0) return {text.substr(0, start), part};
    }
  }
  for (size_t start = 0; start < text.size(); ++start) {
    for (const std::string& stop : stops) {
      if (stop.starts_with(text.substr(start))) return {text.substr(0, start), std::nullopt};
    }
  }
  return {text, std::nullopt};
}

TEST(StopMatcherTest, AgreesWithANaiveSearchHoweverTheTextIsDivided) {
  std::mt19937 random(2);
  const auto word = [&](size_t length) {
    constexpr std::array kLetters = {"a", "a", "b", "é", "è"};
    std::string text;
    while (length-- > 0) text += kLetters[random() % kLetters.size()];
    return text;
  };
  int matches = 0;
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> stops(random() % 4);
    for (std::string& stop : stops) stop = word(1 + random() % 6);
    StopMatcher matcher(stops);
    std::string text;
    std::string shown;
    for (int push = 0; push < 8; ++push) {
      const std::string piece = word(random() % 5);
      text += piece;
      const std::string chunk = matcher.Push(piece);
      ASSERT_TRUE(IsValidUtf8(chunk));
      shown += chunk;
      ASSERT_EQ(std::pair(shown, matcher.matched()), NaiveCut(text, stops));
    }
    ASSERT_EQ(shown + matcher.Finish(), matcher.matched() ? shown : text);
    matches += matcher.matched() ? 1 : 0;
  }
  EXPECT_THAT(matches, testing::AllOf(testing::Gt(400), testing::Lt(1600)));
}

}  // namespace
}  // namespace anelmd
