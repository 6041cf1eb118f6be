#include "tests/chat/chat_fixture.h"

namespace anelmd::test {
namespace {

using ::testing::ElementsAre;
using Tokens = std::vector<TokenId>;

class EditorTest : public ChatTest {
 protected:
  void TakeTurns(std::initializer_list<const char*> texts) {
    for (const char* text : texts) {
      Must(Generate(Turn(text)));
      chat_->Flush();
    }
  }

  absl::StatusOr<SessionInfo> Rewind(const SessionPoint& point) {
    return editor().Rewind(caller_, "s", point, never_);
  }

  absl::StatusOr<EditResult> Append(Input input, bool wait = false, std::string request_id = "") {
    return editor().Append(
        caller_, {"s", std::move(input), wait, Priority::kNormal, std::move(request_id)}, never_);
  }
};

TEST_F(EditorTest, AForkCostsNoMemoryAndOutlivesItsOriginalsCache) {
  Create();
  TakeTurns({"One", "Two"});
  const int64_t memory = devices_.ledger.used();
  const int computed = devices_.backend->rows_computed;
  const SessionInfo fork = Must(editor().Fork(caller_, {"s", "copy"}, never_));
  chat_->Flush();
  EXPECT_EQ(fork.cached_tokens(), memory);
  EXPECT_EQ(devices_.ledger.used(), memory);
  EXPECT_EQ(devices_.backend->rows_computed, computed);

  TakeTurns({"Three"});
  ASSERT_TRUE(IsOk(editor().Delete(caller_, "s")));
  EXPECT_EQ(Recomputed("copy"), 0);
  EXPECT_THAT(Texts(Session("copy")), ElementsAre("One", "Fine.", "Two", "Fine.", "Next", "Fine."));
}

TEST_F(EditorTest, AForkMayStopEarlyOrTakeAnotherModel) {
  Create();
  TakeTurns({"One", "Two"});
  const std::string other = DataPath("models/smollm2").string();
  const SessionInfo fork =
      Must(editor().Fork(caller_, {"s", "", AfterMessage{"msg_3"}, false, other}, never_));
  EXPECT_THAT(Texts(fork), ElementsAre("One", "Fine.", "Two"));
  EXPECT_EQ(fork.model, other);
  EXPECT_EQ(Session().message_count, 4);
  EXPECT_TRUE(FailsWith(editor().Fork(caller_, {"s", "s"}, never_), Reason::kSessionExists));
  EXPECT_TRUE(
      FailsWith(editor().Fork({502, "notes"}, {Session().id}, never_), Reason::kSessionNotFound));
}

TEST_F(EditorTest, ARewindGoesToAMessageALengthOrATurnAndIdsAreNeverReused) {
  Create();
  TakeTurns({"One", "Two", "Three", "Four"});
  EXPECT_EQ(Must(Rewind(TurnsBack{1})).message_count, 6);
  EXPECT_EQ(Must(Rewind(AfterMessage{"msg_4"})).message_count, 4);
  EXPECT_TRUE(FailsWith(Rewind(AfterMessage{"msg_5"}), Reason::kMessageNotFound, "msg_5"));
  for (const SessionPoint& point :
       std::vector<SessionPoint>{TurnsBack{3}, TurnsBack{0}, AtLength{5}, AtLength{-1}}) {
    EXPECT_TRUE(FailsWith(Rewind(point), Reason::kInvalidRequest));
  }
  EXPECT_THAT(Texts(Must(Rewind(AtLength{3}))), ElementsAre("One", "Fine.", "Two"));
  chat_->Flush();
  const GenerateResult again = Must(Generate({.session = "s"}));
  EXPECT_EQ(again.message_id, "msg_9");
  EXPECT_EQ(again.cached_tokens, again.prompt_tokens - 1);
  EXPECT_EQ(Must(Rewind(AtLength{0})).token_count, 0);
}

TEST_F(EditorTest, ASummaryTakesThePlaceOfARangeAndIsComputedAhead) {
  Create();
  TakeTurns({"One", "Two", "Three"});
  const auto replace = [&](const char* first, const char* last) {
    return editor().Replace(caller_, {"s", first, last, {User("Summary")}}, never_);
  };
  EXPECT_TRUE(FailsWith(replace("msg_3", "msg_1"), Reason::kInvalidRequest, "earlier"));
  const EditResult result = Must(replace("msg_1", "msg_3"));
  EXPECT_THAT(result.message_ids, ElementsAre("msg_7"));
  EXPECT_THAT(Texts(Session()), ElementsAre("Summary", "Fine.", "Three", "Fine."));
  chat_->Flush();
  EXPECT_EQ(Recomputed(), 0);
}

TEST_F(EditorTest, AnAppendLoadsTheModelOnlyIfItIsToWait) {
  Create(SessionKind::kTokens);
  EXPECT_EQ(Must(Append(Tokens(100, 'a'))).session.token_count, 100);
  EXPECT_EQ(devices_.loads, 0);
  EXPECT_EQ(Must(Append(Tokens(100, 'b'), /*wait=*/true)).session.cached_tokens(), 200);
  Must(Append(Tokens(100, 'c')));
  chat_->Flush();
  EXPECT_EQ(Must(Generate({.session = "s", .input = RawText{"?"}})).cached_tokens, 300);
}

TEST_F(EditorTest, AnAppendThatNoTurnCouldFollowChangesNothing) {
  Create(SessionKind::kTokens);
  EXPECT_TRUE(FailsWith(Append(Tokens(2048, 'a')), Reason::kContextOverflow));
  EXPECT_TRUE(FailsWith(Append(Tokens{9999}), Reason::kInvalidRequest, "9999"));
  EXPECT_TRUE(FailsWith(Append(RawText{}), Reason::kEmptyPrompt));
  EXPECT_TRUE(FailsWith(Append(ChatInput{{User("Hi")}}), Reason::kInvalidRequest));
  EXPECT_TRUE(Session().transcript->tokens.empty());
}

TEST_F(EditorTest, NoEditDisturbsATurn) {
  Create();
  on_delta_ = [&] {
    EXPECT_TRUE(FailsWith(Rewind(AtLength{0}), Reason::kSessionBusy));
    EXPECT_TRUE(FailsWith(Append(ChatInput{{User("Hi")}}), Reason::kSessionBusy));
    EXPECT_EQ(Must(editor().Fork(caller_, {"s"}, never_)).message_count, 0);
  };
  TakeTurns({"One"});
  EXPECT_THAT(Texts(Session()), ElementsAre("One", "Fine."));
}

TEST_F(EditorTest, ARepeatedRequestIdGivesWhatWasDoneUntilThatIsRewound) {
  Create({.name = "s", .persistent = true});
  EXPECT_THAT(Must(Append(ChatInput{{User("Notes")}}, false, "a")).message_ids,
              ElementsAre("msg_1"));
  GenerateRequest turn = Turn("One");
  turn.request_id = "t";
  Say("<think>Hm</think>First");
  const GenerateResult first = Must(Generate(turn));
  const ReplyDelta said = streamed_;
  Say("Second");
  TakeTurns({"Two"});
  Restart();

  const GenerateResult repeat = Must(Generate(turn));
  EXPECT_THAT(streamed_, ::testing::FieldsAre("First", "Hm", said.tokens, ::testing::IsEmpty(),
                                              ::testing::IsEmpty()));
  EXPECT_TRUE(repeat.replayed && !first.replayed);
  EXPECT_EQ(repeat.message_id, first.message_id);
  EXPECT_EQ(repeat.seed, first.seed);
  EXPECT_THAT(Must(Append(ChatInput{{User("Notes")}}, false, "a")).message_ids,
              ElementsAre("msg_1"));
  EXPECT_TRUE(FailsWith(Append(ChatInput{{User("One")}}, false, "t"), Reason::kInvalidRequest,
                        "another input"));
  EXPECT_EQ(Session().message_count, 5);

  Must(Rewind(AtLength{1}));
  EXPECT_FALSE(Must(Generate(turn)).replayed);
  EXPECT_THAT(Texts(Session()), ElementsAre("Notes", "One", "Second"));
}

TEST_F(EditorTest, ReadingAheadKeepsNoModelFromBeingUnloaded) {
  Create();
  TakeTurns({"One"});
  const std::weak_ptr<Backend> backend = Must(loader_.Load(caller_, model_, {}, never_)).backend;
  devices_.backend->prepare = [](int /*length*/, const Waker& /*waker*/) {
    return std::optional(Progress{Progress::Stage::kCompiling});
  };
  Must(Append(ChatInput{{User("This is never read")}}));
  EXPECT_FALSE(loader_.Loaded().at(0).busy);
  EXPECT_THAT(Must(loader_.Unload(std::nullopt, never_)), ElementsAre(folder_));
  EXPECT_TRUE(backend.expired());
  chat_->Flush();
}

TEST_F(EditorTest, AReplacementWithFewerBytesMayStillHaveTooManyTokens) {
  Create({.name = "s", .content = {{User(std::string(2000, 'Q'))}}});
  const std::vector<Message> many(400, User("Q"));
  EXPECT_TRUE(FailsWith(editor().Replace(caller_, {"s", "msg_1", "", many}, never_),
                        Reason::kContextOverflow));
  EXPECT_EQ(Session().message_count, 1);
}

}  // namespace
}  // namespace anelmd::test
