#include "daemon/chat/overflow.h"

#include "tests/chat/chat_fixture.h"

namespace anelmd::test {
namespace {

// A letter for each message: System, User, Assistant or Tool. Each is 10 tokens, and its id is its
// letter and its place. Gives the ids that are left.
std::string Kept(std::string_view roles, int newest, int context, bool strict = false) {
  Transcript transcript;
  for (size_t i = 0; i < roles.size(); ++i) {
    transcript.messages.push_back({fmt::format("{}{}", roles[i], i),
                                   static_cast<Role>(std::string_view("SUAT").find(roles[i]))});
  }
  const auto count = [&](std::span<const Message> messages) -> absl::StatusOr<int> {
    if (strict && std::ranges::adjacent_find(messages, {}, &Message::role) != messages.end()) {
      return MakeError(Reason::kTemplateRejected, "roles must alternate");
    }
    return 10 * static_cast<int>(messages.size());
  };
  const size_t dropped = Must(DropOldest(transcript, newest, context, 1, count)).size();
  EXPECT_EQ(dropped + transcript.messages.size(), roles.size());
  std::string kept;
  for (const Message& message : transcript.messages) kept += message.id;
  return kept;
}

TEST(DropOldestTest, WhatFitsIsLeftAlone) { EXPECT_EQ(Kept("SUAU", 1, 41), "S0U1A2U3"); }

TEST(DropOldestTest, TheSystemTextAndTheTaskStayAndRolesStillAlternate) {
  EXPECT_EQ(Kept("SUAUAUAUAU", 1, 91), "S0U1A6U7A8U9");
  EXPECT_EQ(Kept("UASUAUAUAU", 1, 91), "U0S2A6U7A8U9");
}

TEST(DropOldestTest, ACallGoesOnlyWithItsResults) {
  EXPECT_EQ(Kept("UATTTATTATT", 2, 101), "U0A5T6T7A8T9T10");
  EXPECT_EQ(Kept("UATAUT", 1, 41), "U0A3U4T5");
  EXPECT_EQ(Kept("UATATT", 1, 31), "U0A1T2A3T4T5");
}

TEST(DropOldestTest, TheLastReplyGoesLastAndOnlyIfTheTemplateAllows) {
  EXPECT_EQ(Kept("UAUAU", 1, 31), "U0A3U4");
  EXPECT_EQ(Kept("UAUAU", 1, 21), "U0U4");
  EXPECT_EQ(Kept("UAUAU", 1, 21, /*strict=*/true), "U0A1U2A3U4");
}

TEST(DropOldestTest, TheCallsOwnMessagesStay) {
  EXPECT_EQ(Kept("UUUUUU", 3, 41), "U0U3U4U5");
  EXPECT_EQ(Kept("UUUUUU", 4, 41), "U0U1U2U3U4U5");
}

using OverflowTest = ChatTest;

TEST_F(OverflowTest, AChatThatDropsGoesOnForEverSaysWhatWentAndMostlyKeepsItsCache) {
  const Message system{.role = Role::kSystem, .parts = {TextPart{"Be brief."}}};
  Create(
      {.name = "s", .content = {{system}}, .persistent = true, .overflow = Overflow::kDropOldest});
  Must(Generate(Turn("The task")));
  int dropped = 0;
  int turns_that_dropped = 0;
  for (int turn = 0; turn < 40; ++turn) {
    chat_->Flush();
    const GenerateResult result = Must(Generate(Turn(std::string(100, 'Q'))));
    EXPECT_LE(result.prompt_tokens, 2048 - 512);
    dropped += static_cast<int>(result.dropped_message_ids.size());
    if (!result.dropped_message_ids.empty()) ++turns_that_dropped;
  }
  EXPECT_THAT(turns_that_dropped, ::testing::AllOf(::testing::Gt(0), ::testing::Le(10)));
  Restart();
  EXPECT_EQ(Session().message_count, 83 - dropped);
  EXPECT_EQ(Texts(Session()).at(0), "Be brief.");
  EXPECT_EQ(Texts(Session()).at(1), "The task");

  EXPECT_TRUE(FailsWith(Generate(Turn(std::string(2100, 'Q'))), Reason::kContextOverflow));
  EXPECT_EQ(Session().message_count, 83 - dropped);
}

TEST_F(OverflowTest, ItDropsToFitWhatTheBackendHolds) {
  devices_.neural_context = 300;
  Create({.name = "s", .overflow = Overflow::kDropOldest});
  GenerateRequest turn = Turn(std::string(50, 'Q'));
  turn.no_fallback = true;
  for (int i = 0; i < 8; ++i) EXPECT_LE(Must(Generate(turn)).prompt_tokens, 225);
}

TEST_F(OverflowTest, AKvQuotaActsAsTheContext) {
  // 2 layers, with keys and values of 2 heads of 32, in 16 bits.
  settings_.limits.kv_bytes_per_app = 320 * 512;
  Restart();
  EXPECT_TRUE(FailsWith(Generate(OneShot(std::vector<TokenId>(320, 70))), Reason::kContextOverflow,
                        "hold 320", "limits.kv_per_app"));
  EXPECT_EQ(devices_.backend->steps, 0);
  EXPECT_TRUE(Must(Generate(OneShot(std::vector<TokenId>(318, 70)))).context_full);
  Create({.name = "s", .overflow = Overflow::kDropOldest});
  for (int i = 0; i < 8; ++i)
    EXPECT_LT(Must(Generate(Turn(std::string(50, 'Q')))).prompt_tokens, 320);
}

}  // namespace
}  // namespace anelmd::test
