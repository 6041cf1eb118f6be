#include "anelm/typed.h"

#include <gmock/gmock.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace anelm::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Property;
using ::testing::Throws;

enum class Size { kSmall, kLarge };

struct Item {
  Size size = Size::kSmall;
  uint8_t count = 0;

  void Describe(Fields& fields) {
    fields.AddChoice("size", size, {{"small", Size::kSmall}, {"large", Size::kLarge}});
    fields.Add("count", count, "How many");
  }
};

struct Order {
  std::vector<Item> items;
  std::optional<std::string> note = "stale";
  bool paid = false;

  void Describe(Fields& fields) {
    fields.Add("items", items);
    fields.Add("note", note);
    fields.Add("paid", paid);
  }
};

struct Tree {
  std::vector<Tree> children;

  void Describe(Fields& fields) { fields.Add("children", children); }
};

auto Fails(Reason reason, const std::string& words) {
  return Throws<Error>(
      AllOf(Property(&Error::reason, reason), Property(&Error::what, HasSubstr(words))));
}

TEST(TypedTest, TheSchemaHasTheMembersInTheirOrder) {
  EXPECT_EQ(SchemaOf<Item>().json,
            R"({"type":"object","properties":{"size":{"type":"string","enum":["small","large"]},)"
            R"("count":{"type":"integer","minimum":0,"maximum":255,"description":"How many"}},)"
            R"("required":["size","count"],"additionalProperties":false})");
  EXPECT_EQ(SchemaOf<std::vector<std::optional<double>>>().json,
            R"({"type":"array","items":{"anyOf":[{"type":"number"},{"type":"null"}]}})");
}

TEST(TypedTest, AConstraintOfOnesOwnTakesThePlaceOfTheTypes) {
  EXPECT_EQ(std::get<JsonSchema>(HeldTo<bool>().constraint).json, R"({"type":"boolean"})");
  const GenerateOptions own = HeldTo<bool>({.constraint = Regex{"true"}});
  EXPECT_EQ(std::get<Regex>(own.constraint).pattern, "true");
}

TEST(TypedTest, NestedValuesAreRead) {
  const auto order = ParseAs<Order>(
      R"({"items": [{"size": "large", "count": 3.0}], "note": null, "paid": true, "more": 1})");
  ASSERT_EQ(order.items.size(), 1U);
  EXPECT_EQ(order.items[0].size, Size::kLarge);
  EXPECT_EQ(order.items[0].count, 3);
  EXPECT_EQ(order.note, std::nullopt);
  EXPECT_TRUE(order.paid);
  EXPECT_THAT(ParseAs<std::vector<int64_t>>("[-9223372036854775808, 9223372036854775807]"),
              ElementsAre(INT64_MIN, INT64_MAX));
}

TEST(TypedTest, AValueThatDoesNotFitIsNamed) {
  for (const std::string count : {"256", "-1", "1.5", "1e300", "18446744073709551615", "\"1\""}) {
    const std::string json = R"({"items": [{"size": "small", "count": )" + count + "}]}";
    EXPECT_THAT([&] { ParseAs<Order>(json); }, Fails(Reason::kInvalidOutput, "$.items[0].count"));
  }
  EXPECT_THAT([] { ParseAs<Item>(R"({"size": "huge"})"); }, Fails(Reason::kInvalidOutput, "size"));
  EXPECT_THAT([] { ParseAs<Order>(R"({"items": []})"); }, Fails(Reason::kInvalidOutput, "$.paid"));
  EXPECT_THAT([] { ParseAs<Order>("{"); }, Fails(Reason::kInvalidOutput, "not JSON"));
}

TEST(TypedTest, ATypeThatHoldsItselfExhaustsNoStack) {
  EXPECT_THAT([] { SchemaOf<Tree>(); }, Fails(Reason::kInvalidConstraint, "its own type"));
  std::string deep;
  for (int i = 0; i < 10000; ++i) deep += R"({"children":[)";
  for (int i = 0; i < 10000; ++i) deep += "]}";
  EXPECT_THAT([&] { ParseAs<Tree>(deep); }, Fails(Reason::kInvalidOutput, "levels"));
}

TEST(TypedTest, OnlyAReplyThatTheModelEndedIsWhole) {
  GenerateResult result{.text = "12", .finish_reason = FinishReason::kStop};
  EXPECT_EQ(WholeText(result), "12");
  result.reply_start = "-";
  EXPECT_EQ(WholeText(result), "-12");
  result.stop = "3";
  EXPECT_THAT([&] { WholeText(result); }, Fails(Reason::kIncompleteOutput, "stop string"));
  result.finish_reason = FinishReason::kLength;
  EXPECT_THAT([&] { WholeText(result); }, Fails(Reason::kIncompleteOutput, "max_tokens"));
}

}  // namespace
}  // namespace anelm::test
