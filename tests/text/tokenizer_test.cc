#include "daemon/text/tokenizer.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "tests/support/status_matchers.h"
#include "tests/text/fixtures.h"

namespace anelmd {
namespace {

using Json = nlohmann::json;
using Ids = std::vector<TokenId>;
using test::FailsWith;
using test::Must;
using test::TinyTokenizer;
using ::testing::ElementsAre;

// A tiny tokenizer whose tokenizer.json is merged with `patch`, and which has no config.
TokenizerData Patched(const std::string& style, const char* patch) {
  Json file = Json::parse(test::TinyTokenizerData(style).tokenizer_json);
  file.merge_patch(Json::parse(patch));
  return {.tokenizer_json = file.dump()};
}

TEST(TokenizerTest, EveryStyleEncodesAndDecodesAsTransformersDoes) {
  for (const std::string& style : test::TokenizerStyles()) {
    const Json& expected = test::TextFixture("tokenizers.json").at(style);
    const auto tokenizer = TinyTokenizer(style);
    EXPECT_EQ(tokenizer->size(), expected.at("size").get<int>()) << style;
    for (const Json& sample : expected.at("texts")) {
      const std::string text = sample.at("text");
      SCOPED_TRACE(testing::Message() << style << ": " << text);
      const Ids ids = sample.at("ids");
      EXPECT_EQ(Must(tokenizer->Encode(text, /*start=*/true)), ids);
      EXPECT_EQ(Must(tokenizer->Decode(ids, true)), sample.at("decoded").get<std::string>());
      EXPECT_EQ(Must(tokenizer->Decode(ids, false)), sample.at("decoded_plain").get<std::string>());
    }
  }
}

TEST(TokenizerTest, AContinuationGetsNeitherABosNorASpace) {
  for (const char* style : {"llama2", "llama2_legacy", "mistral_prepend", "mistral_metaspace"}) {
    const auto tokenizer = TinyTokenizer(style);
    const auto id = [&](const char* spelling) { return tokenizer->Find(spelling).value(); };
    SCOPED_TRACE(style);
    EXPECT_THAT(Must(tokenizer->Encode("the cat", false)), ElementsAre(id("the"), id("▁cat")));
    EXPECT_THAT(Must(tokenizer->Encode(" the", false)), ElementsAre(id("▁the")));
    EXPECT_THAT(Must(tokenizer->Encode("", false)), ElementsAre());
  }
}

TEST(TokenizerTest, TextAfterAControlTokenIsTheSameInAContinuation) {
  for (const std::string& style : test::TokenizerStyles()) {
    const auto tokenizer = TinyTokenizer(style);
    for (const auto& [first, rest] :
         {std::pair{"the cat", "</s>the dog"}, {"the ca", "t</s>the"}}) {
      const Ids whole = Must(tokenizer->Encode(std::string(first) + rest, true));
      const Ids tail = Must(tokenizer->Encode(rest, false));
      const auto from_end = [&](const Ids& ids) {
        return Ids(std::find(ids.begin(), ids.end(), tokenizer->Find("</s>")), ids.end());
      };
      EXPECT_GT(from_end(whole).size(), 1U);
      EXPECT_EQ(from_end(tail), from_end(whole)) << style;
      EXPECT_EQ(tail.size() - from_end(tail).size(), rest[0] == 't' ? 1U : 0U) << style;
    }
  }
}

TEST(TokenizerTest, FindKnowsOnlyWholeTokens) {
  const auto tokenizer = TinyTokenizer("qwen3");
  EXPECT_THAT(Must(tokenizer->Encode("</think>", false)), ElementsAre(tokenizer->Find("</think>")));
  EXPECT_EQ(tokenizer->Find("</think"), std::nullopt);
  EXPECT_EQ(tokenizer->Find(""), std::nullopt);
}

TEST(TokenizerTest, RefusesBadTextAndIds) {
  const auto tokenizer = TinyTokenizer("llama3");
  EXPECT_TRUE(FailsWith(tokenizer->Encode("caf\xE9", true), Reason::kInvalidRequest, "UTF-8"));
  EXPECT_TRUE(FailsWith(tokenizer->Decode(Ids{-1}, true), Reason::kInvalidRequest, "-1"));
  EXPECT_TRUE(FailsWith(tokenizer->Decode(Ids{tokenizer->size()}, true), Reason::kInvalidRequest));
}

TEST(TokenizerTest, ReadsFilesThatStartWithAByteOrderMark) {
  TokenizerData data = test::TinyTokenizerData("llama3");
  data.tokenizer_json = "\xEF\xBB\xBF" + data.tokenizer_json + "\r\n";
  data.tokenizer_config_json = "\xEF\xBB\xBF" + data.tokenizer_config_json;
  EXPECT_EQ(Must(Tokenizer::Create(data))->size(), TinyTokenizer("llama3")->size());
}

TEST(TokenizerTest, RefusesDamagedFiles) {
  const std::string whole = test::TinyTokenizerData("llama3").tokenizer_json;
  for (const std::string& text : {std::string(), std::string("[]"), std::string("{}"),
                                  whole.substr(0, whole.size() / 2), std::string(100'000, '[')}) {
    EXPECT_TRUE(FailsWith(Tokenizer::Create({.tokenizer_json = text}), Reason::kModelCorrupt,
                          "tokenizer.json"));
  }
  EXPECT_TRUE(FailsWith(Tokenizer::Create({.tokenizer_json = whole, .tokenizer_config_json = "{"}),
                        Reason::kModelCorrupt, "tokenizer_config.json"));
  for (const char* patch :
       {R"({"model": 3})", R"({"model": {"merges": [["no", "such"]]}})",
        R"({"pre_tokenizer": {"type": "Unheard"}})",
        // The library panics on this one.
        R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": null}})",
        R"({"post_processor": {"special_tokens": {"<s>": {"ids": [99999]}}}})"}) {
    EXPECT_TRUE(FailsWith(Tokenizer::Create(Patched("llama2", patch)), Reason::kModelCorrupt))
        << patch;
  }
}

TEST(TokenizerTest, NamesWhatItDoesNotSupport) {
  EXPECT_TRUE(FailsWith(Tokenizer::Create(Patched("llama3", R"({"decoder": {"type": "CTC"}})")),
                        Reason::kModelUnsupported, "CTC"));
  EXPECT_TRUE(FailsWith(
      Tokenizer::Create(Patched("llama3", R"({"model": {"vocab": {"far": 4000000000}}})")),
      Reason::kModelUnsupported, "4000000000"));
}

TEST(TokenizerTest, ManyThreadsMayEncodeAtOnce) {
  const auto tokenizer = TinyTokenizer("qwen3");
  const Json& sample = test::TextFixture("tokenizers.json").at("qwen3").at("texts").at(3);
  const std::string text = sample.at("text");
  const Ids ids = sample.at("ids");
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 100; ++i) EXPECT_EQ(Must(tokenizer->Encode(text, true)), ids);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace anelmd
