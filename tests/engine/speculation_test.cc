#include <gmock/gmock.h>

#include <random>

#include "daemon/engine/prompt_lookup.h"
#include "tests/engine/scheduler_fixture.h"

namespace anelmd::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr GuessTerms kFree{.most = 4, .cost = 0};

TEST(WorthGuessingTest, ItFindsTheCountThatGivesMostTokensForTheTime) {
  for (const double chance : {0.1, 0.3, 0.6, 0.9, 0.99}) {
    for (const double cost : {0.02, 0.15, 0.35, 0.8}) {
      const auto rate = [&](int count) {
        return (1 - std::pow(chance, count + 1)) / (1 - chance) / (1 + cost * count);
      };
      int best = 0;
      for (int count = 1; count <= 15; ++count) best = rate(count) > rate(best) ? count : best;
      EXPECT_EQ(WorthGuessing({15, cost}, [&](int /*i*/) { return chance; }), best);
    }
  }
}

TEST(PromptLookupTest, TheLongestMatchWinsAndThenTheLatest) {
  EXPECT_THAT(PromptLookup(Tokens{1, 2, 3, 4, 5, 6, 7, 9, 2, 3, 8, 1, 2, 3}).Guess(kFree),
              ElementsAre(4, 5, 6, 7));
  EXPECT_THAT(PromptLookup(Tokens{2, 3, 4, 9, 2, 3, 8, 7, 2, 3}).Guess(kFree),
              ElementsAre(8, 7, 2, 3));
  EXPECT_THAT(PromptLookup(Tokens{1, 2, 1, 2}).Guess(kFree), ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(PromptLookup(Tokens{1, 2, 3, 1}).Guess(kFree), IsEmpty());
  EXPECT_THAT(PromptLookup(Tokens{1}).Guess(kFree), IsEmpty());
}

TEST(PromptLookupTest, ItFallsSilentWhereItIsWrongAndSpeaksUpAgainUnasked) {
  constexpr GuessTerms kTerms{.most = 8, .cost = 0.3};
  PromptLookup lookup(Tokens{0});
  for (int i = 0; i < 30; ++i) {
    for (const TokenId token : {100 + i, 1, 2, 3}) lookup.Append(token);
  }
  EXPECT_THAT(lookup.Guess(kTerms), IsEmpty());
  for (const TokenId token : Prompt(60, 10)) lookup.Append(token);
  for (const TokenId token : Prompt(20, 10)) lookup.Append(token);
  EXPECT_THAT(lookup.Guess({.most = 3, .cost = 0.3}), ElementsAre(30, 31, 32));
}

// Counts up, but for one token in about 16, which depends on all before it.
TokenId Editor(std::span<const TokenId> history) {
  const auto hash = static_cast<TokenId>((Hash(history) + history.size()) % 97);
  return hash < 6 ? hash : (history.back() + 1) % 40;
}

TokenId Counter(std::span<const TokenId> history) { return (history.back() + 1) % 40; }

class SpeculationTest : public SchedulerTest {
 protected:
  explicit SpeculationTest(int64_t budget = 100'000) : SchedulerTest(budget) {
    backend_ = NewBackend(Editor, 1000);
  }

  // On the test's clock, a step takes ten microseconds for each byte, and a tenth more for each
  // row.
  std::shared_ptr<ScriptedBackend> NewBackend(const ScriptedBackend::Script& script, int bytes) {
    auto backend = std::make_shared<ScriptedBackend>(ledger_, script);
    BackendInfo& info = backend->mutable_info();
    info.weight_bytes = bytes;
    info.rows_per_step = 64;
    info.doubling_depth = 100'000;
    info.logit_rows_per_step = info.sequences_per_step = 32;
    backend->on_step = [this, bytes](auto entries) {
      int rows = 0;
      for (const auto& entry : entries) rows += entry.second;
      now_ += std::chrono::microseconds(bytes * (9 + rows));
    };
    return backend;
  }

  static ReplyRequest Plain(int count, float temperature = 0) {
    return {Prompt(40),
            count,
            100,
            {.temperature = temperature, .presence_penalty = temperature / 8, .seed = 5}};
  }
  static ReplyRequest WithLookup(ReplyRequest request) {
    request.prompt_lookup = true;
    return request;
  }
  ReplyRequest WithDraft(ReplyRequest request, const ScriptedBackend::Script& script = Counter) {
    draft_ = NewBackend(script, 50);
    request.draft = contexts_.emplace_back(std::make_shared<Context>(draft_));
    return request;
  }

  std::shared_ptr<Recorder> Begin(const ReplyRequest& request, const Sponsor& sponsor = {}) {
    auto recorder = std::make_shared<Recorder>();
    const auto job = MakeReplyJob(NewContext(), sponsor, request, recorder);
    recorder->job = job;
    scheduler_.Add(job);
    return recorder;
  }

  Recorder Run(const ReplyRequest& request) {
    const auto reply = Begin(request);
    RunUntilIdle();
    EXPECT_TRUE(IsOk(reply->end.value_or(absl::UnknownError("it did not end"))));
    return *reply;
  }

  std::shared_ptr<ScriptedBackend> draft_;
};

TEST_F(SpeculationTest, EachRightGuessSavesAStepAndNoneChangesAToken) {
  Run(Plain(10));  // from now on, a prompt takes one step
  for (const float temperature : {0.0F, 7.0F, 10.0F}) {
    backend_->steps = 0;
    const Recorder plain = Run(Plain(200, temperature));
    const int steps = backend_->steps;
    EXPECT_EQ(plain.guessed, 0);
    for (const int sources : {1, 2, 3}) {
      ReplyRequest request = Plain(200, temperature);
      if ((sources & 1) != 0) request = WithLookup(request);
      if ((sources & 2) != 0) request = WithDraft(request);
      backend_->steps = 0;
      const Recorder guessing = Run(request);
      EXPECT_EQ(guessing.tokens, plain.tokens);
      EXPECT_EQ(backend_->steps, steps - guessing.accepted);
      if (temperature == 0) {
        EXPECT_GT(guessing.accepted, 120);
        EXPECT_GT(guessing.guessed, guessing.accepted);
      }
    }
  }
}

TEST_F(SpeculationTest, AReplyEndsAtItsStopOrItsLengthAndItsCacheHoldsNoGuess) {
  const Tokens whole = Run(Plain(30)).tokens;
  for (int length = 1; length < 30; ++length) {
    const Tokens expected(whole.begin(), whole.begin() + length);
    EXPECT_EQ(Run(WithLookup(Plain(length))).tokens, expected);
    const auto stopped = Begin(WithLookup(Plain(100)));
    stopped->stop_after = length;
    RunUntilIdle();
    EXPECT_EQ(stopped->tokens, expected);
    EXPECT_EQ(contexts_.back()->length(), 40 + length - 1);
  }
}

TEST_F(SpeculationTest, ABackendMayCutFurtherBackThanAWrongGuess) {
  const Tokens expected = Run(Plain(100)).tokens;
  backend_->checkpoint_interval = 8;
  EXPECT_EQ(Run(WithLookup(Plain(100))).tokens, expected);
}

TEST_F(SpeculationTest, NobodyWaitsForAProgramThatOnlyGuessesNeed) {
  backend_->prepare = [](int length, const Waker& /*waker*/) {
    return length > 70 ? std::optional(Progress{Progress::Stage::kCompiling}) : std::nullopt;
  };
  int longest = 0;
  backend_->on_step = [&](auto entries) {
    longest = std::max(longest, entries[0].first + entries[0].second);
  };
  const auto reply = Begin(WithLookup(Plain(100)));
  RunUntilIdle();
  EXPECT_EQ(reply->tokens.size(), 31);
  EXPECT_EQ(longest, 70);
}

TEST_F(SpeculationTest, AFullStepOrARiderMakesNoGuesses) {
  std::vector<std::shared_ptr<Recorder>> crowd(32);
  for (auto& reply : crowd) reply = Begin(WithLookup(Plain(500)));
  while (crowd.back()->tokens.empty()) Step(1);
  const int before = crowd.front()->guessed;
  Step(50);
  EXPECT_EQ(crowd.front()->guessed, before);
  scheduler_.EndAll(absl::OkStatus());

  const auto rider = Begin(WithLookup(Plain(500)), {Priority::kBackground});
  const auto leader = Begin(WithLookup(Plain(3000)));
  Step(80);
  EXPECT_GT(leader->accepted, 100);
  EXPECT_GT(rider->tokens.size(), 10);
  EXPECT_EQ(rider->guessed, 0);
}

TEST_F(SpeculationTest, AnotherAppsGuessesAtMostHalveAStreamsPace) {
  backend_ = NewBackend(Counter, 1000);
  Run(Plain(10));
  const auto guesser = Begin(WithLookup(Plain(3000)), For("a"));
  const auto stream = Begin(Plain(3000), For("b"));
  Step(20);
  const auto start = now_;
  const size_t before = stream->tokens.size();
  Step(100);
  EXPECT_GT(guesser->accepted, 300);
  EXPECT_LE((now_ - start) / (stream->tokens.size() - before), std::chrono::microseconds(20'200));
}

TEST_F(SpeculationTest, ATokenThatTheDraftModelLacksNeverReachesIt) {
  for (const TokenId last : {39, 30}) {
    ReplyRequest request = WithDraft(Plain(100), [](auto /*history*/) { return 0; });
    draft_->mutable_info().vocab_size = 36;
    request.prompt.resize(last + 1);
    EXPECT_EQ(Run(request).tokens.size(), 100);
    EXPECT_TRUE(
        std::ranges::all_of(request.draft->tokens(), [](TokenId token) { return token < 36; }));
  }
}

TEST_F(SpeculationTest, ADraftModelThatIsAlwaysWrongSoonRests) {
  const Recorder reply = Run(WithDraft(Plain(1000), [](auto /*history*/) { return 99; }));
  EXPECT_EQ(reply.tokens, Run(Plain(1000)).tokens);
  EXPECT_EQ(reply.accepted, 0);
  EXPECT_GT(reply.guessed, 0);
  EXPECT_LT(reply.guessed, 60);
}

TEST_F(SpeculationTest, ADraftModelThatFailsOrWaitsHoldsNoReplyUp) {
  const Tokens expected = Run(Plain(100)).tokens;
  for (int failing = 0; failing < 8; ++failing) {
    const ReplyRequest request = WithDraft(Plain(100));
    draft_->before_step = [steps = 0, failing]() mutable {
      return steps++ < failing ? absl::OkStatus() : Error(Reason::kBackendFailed, "it broke");
    };
    EXPECT_EQ(Run(request).tokens, expected);
  }
  ReplyRequest request = WithDraft(Plain(100));
  draft_->prepare = [](int length, const Waker& /*waker*/) {
    return length > 70 ? std::optional(Progress{Progress::Stage::kCompiling}) : std::nullopt;
  };
  const Recorder reply = Run(request);
  EXPECT_EQ(reply.tokens, expected);
  EXPECT_GT(reply.accepted, 0);
  // No round outlives its reply.
  const std::weak_ptr<Context> cache = std::exchange(request.draft, nullptr);
  EXPECT_EQ(cache.use_count(), 1);
}

class TightSpeculationTest : public SpeculationTest {
 protected:
  TightSpeculationTest() : SpeculationTest(300) {}
};

TEST_F(TightSpeculationTest, GuessesEvictNoCache) {
  Run(Plain(161));
  const auto reply = Begin(WithLookup(Plain(1000)));
  reply->stop_after = 61;
  RunUntilIdle();
  EXPECT_EQ(reply->tokens.size(), 61);
  EXPECT_GT(reply->accepted, 0);
  EXPECT_EQ(contexts_[0]->length(), 200);
  EXPECT_EQ(ledger_.used(), 300);
}

TEST_F(TightSpeculationTest, RandomTrafficGivesEveryoneTheirOwnTokens) {
  std::mt19937 random(11);
  const Tokens expected = Run(Plain(120, 7)).tokens;
  std::vector<std::shared_ptr<Recorder>> replies;
  std::vector<std::shared_ptr<ScriptedBackend>> drafts;
  for (int round = 0; round < 150; ++round) {
    ReplyRequest request = Plain(static_cast<int>(1 + random() % 120), 7);
    request.prompt_lookup = random() % 2 == 0;
    if (random() % 2 == 0) request = WithDraft(request);
    drafts.push_back(draft_);
    replies.push_back(
        Begin(request, For(random() % 2 == 0 ? "a" : "b", static_cast<Priority>(random() % 3))));
    Step(static_cast<int>(random() % 80));
    const auto victim = replies[random() % replies.size()]->job.lock();
    if (victim != nullptr) victim->Cancel();
  }
  RunUntilIdle();
  int accepted = 0;
  for (const auto& reply : replies) {
    ASSERT_TRUE(reply->end.has_value());
    EXPECT_TRUE(reply->end->ok() || ReasonOf(*reply->end) == Reason::kCancelled) << *reply->end;
    EXPECT_TRUE(std::ranges::equal(reply->tokens, std::span(expected).first(reply->tokens.size())));
    accepted += reply->accepted;
  }
  EXPECT_GT(accepted, 100);
  while (caches_.EvictChargedTo("")) {
  }
  EXPECT_EQ(ledger_.used(), 0);
}

}  // namespace
}  // namespace anelmd::test
