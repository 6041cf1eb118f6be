#include <gmock/gmock.h>

#include <future>

#include "daemon/chat/scoring.h"
#include "tests/chat/chat_fixture.h"

namespace anelmd::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// The first placement stands for a Neural Engine that holds 40 tokens.
class FallbackTest : public ChatTest {
 protected:
  FallbackTest() {
    devices_.neural_context = 40;
    devices_.script = [](auto history) { return static_cast<TokenId>(64 + history.size() % 5); };
  }

  GenerateRequest Continue(int prompt_tokens, int max_tokens) const {
    GenerateRequest request = OneShot(std::vector<TokenId>(prompt_tokens, 70));
    request.max_tokens = max_tokens;
    request.ignore_end_tokens = true;
    request.sampling = {.temperature = 1.5F,
                        .repetition_penalty = 1.1F,
                        .presence_penalty = 1.0F,
                        .frequency_penalty = 2.0F,
                        .seed = 7};
    return request;
  }

  // What the same request gives where nothing moves.
  ReplyDelta Undisturbed(GenerateRequest request) {
    ScriptedDevices devices;
    devices.script = devices_.script;
    Loader loader(settings_, catalog_, devices);
    ReplyDelta whole;
    const ReplySink sink{[](const Progress&) {}, [&](const auto& delta) { whole.Append(delta); }};
    Must(Must(Conversations::Open(settings_, catalog_, loader))
             ->generator()
             .Generate(caller_, std::move(request), sink, Cancellation()));
    return whole;
  }

  void FailFromStep(int step, Reason reason) {
    Must(loader_.Load(caller_, model_, nullptr, Cancellation()));
    devices_.backend->before_step = [steps = 0, step, reason]() mutable {
      return steps++ < step ? absl::OkStatus() : Error(reason, "the device broke");
    };
  }
};

TEST_F(FallbackTest, AReplyThatJustFitsLoadsNoSecondCopy) {
  const GenerateResult result = Must(Generate(Continue(10, 30)));
  EXPECT_EQ(result.fallback_reason, "");
  EXPECT_FALSE(result.context_full);
  EXPECT_EQ(devices_.fallback_loads, 0);
}

TEST_F(FallbackTest, AReplyThatOutgrowsTheDeviceKeepsItsSeedAndPenalties) {
  const GenerateResult result = Must(Generate(Continue(10, 90)));
  EXPECT_THAT(result.fallback_reason, HasSubstr("outgrew the 40 tokens"));
  EXPECT_EQ(result.prompt_tokens, 10);
  EXPECT_EQ(result.generated_tokens, 90);
  EXPECT_EQ(streamed_.tokens, Undisturbed(Continue(10, 90)).tokens);
  EXPECT_EQ(streamed_.text, Undisturbed(Continue(10, 90)).text);
}

TEST_F(FallbackTest, AStopStringMaySpanTheMove) {
  Say("abcSTOPdef");
  GenerateRequest request = OneShot(std::vector<TokenId>(35, 70));
  request.sampling.temperature = 0;
  request.stop = {"STOP"};
  EXPECT_EQ(Must(Generate(request)).finish_reason, FinishReason::kStop);
  EXPECT_EQ(streamed_.text, "abc");
  EXPECT_EQ(devices_.fallback_loads, 1);
}

TEST_F(FallbackTest, AFailureInMidReplyChangesNoToken) {
  FailFromStep(6, Reason::kBackendFailed);
  EXPECT_THAT(Must(Generate(Continue(10, 20))).fallback_reason, HasSubstr("the device broke"));
  EXPECT_EQ(streamed_.tokens, Undisturbed(Continue(10, 20)).tokens);
}

TEST_F(FallbackTest, ForbiddingItGivesAnOverflowAFullContextOrTheFailure) {
  const auto forbidding = [&](int prompt_tokens) {
    GenerateRequest request = Continue(prompt_tokens, 90);
    request.no_fallback = true;
    return Generate(request);
  };
  const absl::Status overflow = forbidding(55).status();
  EXPECT_EQ(ReasonOf(overflow), Reason::kContextOverflow);
  EXPECT_THAT(std::string(MessageOf(overflow)), AllOf(HasSubstr("55"), HasSubstr("40")));

  const GenerateResult full = Must(forbidding(10));
  EXPECT_EQ(full.finish_reason, FinishReason::kLength);
  EXPECT_TRUE(full.context_full);
  EXPECT_EQ(full.generated_tokens, 30);

  FailFromStep(0, Reason::kBackendFailed);
  EXPECT_EQ(ReasonOf(forbidding(10).status()), Reason::kBackendFailed);
  EXPECT_EQ(devices_.fallback_loads, 0);
}

TEST_F(FallbackTest, AReplyCutShortByALongShapesFaultSaysWhy) {
  FailFromStep(6, Reason::kContextOverflow);
  GenerateRequest request = Continue(10, 20);
  request.no_fallback = true;
  const GenerateResult result = Must(Generate(request));
  EXPECT_TRUE(result.context_full);
  EXPECT_THAT(result.fallback_reason, HasSubstr("the device broke"));
}

TEST_F(FallbackTest, AReplyIsKeptWhenTheCpuCannotTakeOver) {
  devices_.fallback_failure = Error(Reason::kOutOfMemory, "no room");
  const GenerateResult result = Must(Generate(Continue(10, 90)));
  EXPECT_TRUE(result.context_full);
  EXPECT_EQ(result.generated_tokens, 30);
  EXPECT_THAT(result.fallback_reason, HasSubstr("no room"));
}

TEST_F(FallbackTest, ASessionStaysWhereItMovedAndKeepsItsCache) {
  Create(SessionKind::kTokens);
  GenerateRequest turn = Continue(10, 40);
  turn.session = "s";
  Must(Generate(turn));
  const GenerateResult second = Must(Generate(turn));
  EXPECT_EQ(second.cached_tokens, 49);
  EXPECT_THAT(second.fallback_reason, HasSubstr("outgrew"));

  turn.no_fallback = true;
  EXPECT_EQ(ReasonOf(Generate(turn).status()), Reason::kContextOverflow);
  EXPECT_EQ(Session().cached_tokens(), 99);
}

TEST_F(FallbackTest, ScoringFallsBackToo) {
  const auto score = [&](int tokens, bool no_fallback) {
    return generator().Score(caller_,
                             {.model = folder_,
                              .continuation = std::vector<TokenId>(tokens, 70),
                              .no_fallback = no_fallback},
                             Cancellation());
  };
  EXPECT_THAT(Must(score(41, false)).fallback_reason, HasSubstr("outgrew"));
  EXPECT_EQ(ReasonOf(score(41, true).status()), Reason::kContextOverflow);
  FailFromStep(1, Reason::kBackendFailed);
  EXPECT_EQ(Must(score(40, false)).tokens.size(), 39);
}

TEST_F(FallbackTest, AnEngineThatRunsShortTakesTheOthersIdleCache) {
  Engine::ShareMemory(*devices_.engine, *devices_.fallback_engine);
  ASSERT_TRUE(IsOk(devices_.ledger.Account()->Charge(devices_.ledger.budget() - 100)));
  Create(SessionKind::kTokens);
  GenerateRequest turn = Continue(30, 5);
  turn.session = "s";
  Must(Generate(turn));
  ASSERT_EQ(Session().cached_tokens(), 34);

  EXPECT_EQ(Must(Generate(Continue(80, 5))).generated_tokens, 5);
  EXPECT_EQ(Session().cached_tokens(), 0);
  EXPECT_EQ(ReasonOf(Generate(Continue(101, 5)).status()), Reason::kOutOfMemory);
}

TEST_F(FallbackTest, AnInterruptWhileTheCpuLoadsKeepsWhatWasSaid) {
  Create(SessionKind::kTokens);
  std::promise<void> may_finish;
  devices_.while_falling_back = [&, finish = may_finish.get_future().share()] {
    sessions().Interrupt(caller_, "s").IgnoreError();
    finish.wait();
  };
  GenerateRequest turn = Continue(10, 90);
  turn.session = "s";
  const GenerateResult result = Must(Generate(turn));
  may_finish.set_value();
  EXPECT_EQ(result.finish_reason, FinishReason::kInterrupted);
  EXPECT_FALSE(result.context_full);
  EXPECT_EQ(Session().transcript->tokens.size(), 40);
}

}  // namespace
}  // namespace anelmd::test
