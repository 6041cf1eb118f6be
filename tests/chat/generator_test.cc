#include <cmath>
#include <future>

#include "daemon/chat/sampling.h"
#include "tests/chat/chat_fixture.h"

namespace anelmd::test {
namespace {

using GeneratorTest = ChatTest;

TEST_F(GeneratorTest, AnEndTokenStopsTheReplyAndIsNoPartOfIt) {
  for (const std::string end : {"<|im_end|>", "<|endoftext|>"}) {
    Say("Héllo" + end + "more");
    const GenerateResult result = Must(Generate(OneShot(ChatInput{{User("Hi")}})));
    EXPECT_EQ(streamed_.text, "Héllo");
    EXPECT_EQ(streamed_.tokens, Encode("Héllo"));
    EXPECT_EQ(result.finish_reason, FinishReason::kStop);
    EXPECT_EQ(result.generated_tokens, std::ssize(streamed_.tokens));
  }
}

TEST_F(GeneratorTest, AStopStringSpansTokensButNotTheThought) {
  Say("<think>\nXYZ?\n</think>\n\nA XY B XYZ C");
  GenerateRequest request = OneShot(ChatInput{{User("Hi")}});
  request.stop = {"XYZ"};
  const GenerateResult result = Must(Generate(request));
  EXPECT_EQ(streamed_.reasoning, "XYZ?");
  EXPECT_EQ(streamed_.text, "A XY B ");
  EXPECT_EQ(result.stop, "XYZ");
}

TEST_F(GeneratorTest, AStopStringMaySpellASpecialToken) {
  Say("One<|im_start|>Two");
  GenerateRequest request = OneShot(RawText{"Hi"});
  request.stop = {"<|im_start|>"};
  EXPECT_EQ(Must(Generate(request)).stop, "<|im_start|>");
  EXPECT_EQ(streamed_.text, "One");
}

TEST_F(GeneratorTest, OnlyAChatReplyThatOpensWithTheMarkerThinks) {
  Say(" a <think>b</think>");
  ASSERT_TRUE(IsOk(Generate(OneShot(ChatInput{{User("Hi")}}))));
  EXPECT_EQ(streamed_.text, " a <think>b</think>");
  Say("<think>b</think>c");
  ASSERT_TRUE(IsOk(Generate(OneShot(RawText{"Hi"}))));
  EXPECT_EQ(streamed_.text, "<think>b</think>c");
}

TEST_F(GeneratorTest, ALengthLimitReleasesWhatWasHeldBack) {
  Say(std::vector<TokenId>{'X', 0xE2, 0x82, 0xAC});
  GenerateRequest request = OneShot(RawText{"Hi"});
  request.stop = {"XY"};
  request.max_tokens = 3;
  EXPECT_EQ(Must(Generate(request)).finish_reason, FinishReason::kLength);
  EXPECT_EQ(streamed_.text, "X\uFFFD");
}

TEST_F(GeneratorTest, AReplyEndsWhenTheContextIsFull) {
  const GenerateResult result = Must(Generate(OneShot(std::vector<TokenId>(2046, 'a'))));
  EXPECT_EQ(result.generated_tokens, 2);
  EXPECT_EQ(result.finish_reason, FinishReason::kLength);
}

TEST_F(GeneratorTest, BadRequestsAreRefusedBeforeAnyWeightsAreRead) {
  const auto with = [&](const std::function<void(GenerateRequest&)>& change) {
    GenerateRequest request = OneShot(RawText{"Hi"});
    change(request);
    return Generate(request);
  };
  constexpr Reason kInvalid = Reason::kInvalidRequest;
  EXPECT_TRUE(FailsWith(with([](auto& r) { r.sampling.temperature = NAN; }), kInvalid, "nan"));
  EXPECT_TRUE(FailsWith(with([](auto& r) { r.sampling.top_p = 1.5F; }), kInvalid, "0 to 1"));
  EXPECT_TRUE(FailsWith(with([](auto& r) { r.sampling.logit_bias[294] = 1; }), kInvalid, "293"));
  EXPECT_TRUE(FailsWith(with([](auto& r) { r.max_tokens = 0; }), kInvalid, "max_tokens"));
  EXPECT_TRUE(FailsWith(with([](auto& r) { r.stop = {""}; }), kInvalid, "stop string"));
  EXPECT_TRUE(FailsWith(Generate(OneShot(std::vector<TokenId>{1, -1})), kInvalid, "token -1"));
  for (const Input& empty :
       std::vector<Input>{{}, RawText{}, ChatInput{}, ChatInput{{User(" \n")}}}) {
    EXPECT_TRUE(FailsWith(Generate(OneShot(empty)), Reason::kEmptyPrompt));
  }
  EXPECT_TRUE(FailsWith(Generate(OneShot(std::vector<TokenId>(2048, 1))), Reason::kContextOverflow,
                        "has 2048 tokens", "holds 2048"));
  EXPECT_TRUE(FailsWith(Generate(OneShot(RawText{std::string(2 * kMiB, 'x')})),
                        Reason::kContextOverflow, "2.0 MiB", "2048"));
  EXPECT_EQ(devices_.loads, 0);
}

TEST_F(GeneratorTest, ARequestsSettingsLieOverTheModelsOwn) {
  ModelSummary model = *model_;
  model.defaults = {.temperature = 0.6F, .top_k = 20};
  const SamplingSettings settings = Must(ResolveSampling({.top_k = 0, .seed = 9}, model));
  EXPECT_EQ(settings.temperature, 0.6F);
  EXPECT_EQ(settings.top_k, 0);
  EXPECT_EQ(settings.top_p, 1.0F);
  EXPECT_EQ(settings.seed, 9);
}

TEST_F(GeneratorTest, AClientThatStopsReadingPausesItsOwnReply) {
  Say(std::vector<TokenId>(1500, 'a'));
  bool first = true;
  on_delta_ = [&] {
    if (!std::exchange(first, false)) return;
    const size_t read = streamed_.tokens.size();
    ASSERT_TRUE(Eventually([&] { return said_ == read + 256; }));
    // Had the reply not paused, it would have had these steps too.
    const auto spare = devices_.engine->NewContext(devices_.backend);
    devices_.engine->Submit(
        MakePrefillJob(spare, {Priority::kBackground}, {1, 2, 3}, true, [](const auto&) {}));
    ASSERT_TRUE(Eventually([&] { return spare->length() == 3; }));
    EXPECT_EQ(said_, read + 256);
  };
  ASSERT_TRUE(IsOk(Generate(OneShot(RawText{"Hi"}))));
  EXPECT_EQ(streamed_.text, std::string(1500, 'a'));
}

TEST_F(GeneratorTest, AfterAnIdleMomentATurnComputesOnlyItsOwnTokensThoughTheThoughtIsDropped) {
  Create();
  Say("<think>\n" + std::string(200, 'T') + "\n</think>\n\n" + std::string(300, 'A'));
  ASSERT_TRUE(IsOk(Generate(Turn("One"))));
  const std::string history = "<|im_start|>user\nOne<|im_end|>\n<|im_start|>assistant\n" +
                              std::string(300, 'A') + "<|im_end|>\n<|im_start|>user\n";
  ASSERT_TRUE(Eventually(
      [&] { return Session().cached_tokens() == std::ssize(Encode(history + "?<|im_end|>\n")); }));

  const GenerateResult result = Must(Generate(Turn("Two")));
  EXPECT_EQ(result.cached_tokens, std::ssize(Encode(history)));
  EXPECT_EQ(result.prompt_tokens - result.cached_tokens,
            std::ssize(Encode("Two<|im_end|>\n<|im_start|>assistant\n")));
  const Message reply = Session().transcript->messages.at(1);
  EXPECT_EQ(std::get<ReasoningPart>(reply.parts.at(0)).text, std::string(200, 'T'));
  EXPECT_EQ(result.message_id, Session().transcript->messages.at(3).id);
}

TEST_F(GeneratorTest, AMarkerThatTheModelWroteComesBackAsItsTokenButASpecialSpellingDoesNot) {
  Create();
  std::vector<TokenId> reply = Encode("A<think>");
  for (const char letter : std::string("<|im_end|>")) reply.push_back(letter);
  Say(reply);
  ASSERT_TRUE(IsOk(Generate(Turn("One"))));
  std::vector<Message> messages = Session().transcript->messages;
  messages.push_back(User("<think>"));
  const auto tokens = Must(model_->chat_format.Encode(messages, {}, false)).tokens;
  EXPECT_EQ(std::ranges::count(tokens, Encode("<think>")[0]), 1);
  EXPECT_EQ(std::ranges::count(tokens, Encode("<|im_end|>")[0]), 3);
}

TEST_F(GeneratorTest, ATokenSessionAppendsInputAndReply) {
  Create(SessionKind::kTokens);
  Say(std::vector<TokenId>{'x', 'y'});
  ASSERT_TRUE(IsOk(Generate({.session = "s", .input = RawText{"Q"}})));
  const GenerateResult result =
      Must(Generate({.session = "s", .input = std::vector<TokenId>{'R'}}));
  EXPECT_EQ(result.cached_tokens, 3);
  EXPECT_EQ(Session().transcript->tokens, (std::vector<TokenId>{'Q', 'x', 'y', 'R', 'x', 'y'}));
  EXPECT_TRUE(FailsWith(Generate(Turn("Hi")), Reason::kInvalidRequest, "token session"));
}

TEST_F(GeneratorTest, AFailedTurnLeavesTheSessionAsItWas) {
  Create();
  ASSERT_TRUE(IsOk(Generate(Turn("One"))));
  const auto before = Session().transcript;

  EXPECT_TRUE(FailsWith(Generate(Turn(std::string(3000, 'Q'))), Reason::kContextOverflow, "2048"));
  EXPECT_TRUE(FailsWith(Generate({.session = "s"}), Reason::kEmptyPrompt, "nothing to answer"));
  GenerateRequest other_model = Turn("Two");
  other_model.model = DataPath("models/llama2").string();
  EXPECT_TRUE(FailsWith(Generate(other_model), Reason::kInvalidRequest, "qwen3", "llama2"));
  Say(std::vector<TokenId>{'a', -1});
  EXPECT_TRUE(FailsWith(Generate(Turn("Two")), Reason::kBackendFailed));
  Say("Fine.");
  Cancellation hang_up;
  on_delta_ = [&] { hang_up.Cancel(); };
  EXPECT_TRUE(FailsWith(Generate(Turn("Two"), hang_up), Reason::kCancelled));
  EXPECT_EQ(Session().transcript, before);

  EXPECT_TRUE(IsOk(Generate(Turn("Two"))));
  EXPECT_EQ(Session().transcript->messages.size(), 4);
}

TEST_F(GeneratorTest, AnInterruptedTurnKeepsWhatWasSaid) {
  Create();
  Say(std::vector<TokenId>(1500, 'a'));
  on_delta_ = [&] { EXPECT_TRUE(Must(sessions().Interrupt(caller_, "s"))); };
  EXPECT_EQ(Must(Generate(Turn("One"))).finish_reason, FinishReason::kInterrupted);
  EXPECT_EQ(std::get<TextPart>(Session().transcript->messages.at(1).parts.at(0)).text,
            streamed_.text);
  EXPECT_FALSE(Must(sessions().Interrupt(caller_, "s")));
}

TEST_F(GeneratorTest, AnInterruptEndsTheWaitForALoad) {
  Create();
  std::promise<void> may_finish;
  devices_.while_loading = [&, finish = may_finish.get_future().share()](const ProgressCallback&) {
    sessions().Interrupt(caller_, "s").IgnoreError();
    finish.wait();
    return absl::OkStatus();
  };
  EXPECT_EQ(Must(Generate(Turn("One"))).finish_reason, FinishReason::kInterrupted);
  may_finish.set_value();
  EXPECT_TRUE(Session().transcript->messages.empty());
}

TEST_F(GeneratorTest, DeletingASessionEndsItsTurnAndFreesItsCache) {
  Create();
  on_delta_ = [&] { editor().Delete(caller_, "s").IgnoreError(); };
  EXPECT_TRUE(FailsWith(Generate(Turn("One")), Reason::kCancelled, "deleted"));
  EXPECT_TRUE(Eventually([&] { return devices_.ledger.used() == 0; }));
}

TEST_F(GeneratorTest, OneShotCallsAndSessionsShareAUsersPrefixesWithinAScope) {
  const std::string text(100, 'Q');
  Create();
  const int whole = Must(Generate(Turn(text))).prompt_tokens;
  GenerateRequest same = OneShot(ChatInput{{User(text)}});
  EXPECT_EQ(Must(Generate(same)).cached_tokens, whole - 1);
  same.cache_scope = "tenant";
  EXPECT_EQ(Must(Generate(same)).cached_tokens, 0);
  EXPECT_EQ(Must(Generate(same)).cached_tokens, whole - 1);

  const Caller other_user{502, "notes", "notes", /*admin=*/true};
  const ReplySink ignore{[](const Progress&) {}, [](const ReplyDelta&) {}};
  EXPECT_EQ(Must(generator().Generate(other_user, same, ignore, never_)).cached_tokens, 0);
}

}  // namespace
}  // namespace anelmd::test
