#pragma once

#include <gtest/gtest.h>

#include <numeric>

#include "daemon/config/settings.h"
#include "daemon/engine/jobs.h"
#include "daemon/engine/scheduler.h"
#include "tests/backend/scripted_backend.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {

using Tokens = std::vector<TokenId>;

// Any token lost, repeated or out of place changes all that follows.
inline TokenId Hash(std::span<const TokenId> history) {
  return std::accumulate(history.begin(), history.end(), 7,
                         [](int hash, TokenId token) { return (hash * 31 + token) % 97; });
}

inline Tokens Continuation(Tokens history, int count) {
  for (int i = 0; i < count; ++i) history.push_back(Hash(history));
  return {history.end() - count, history.end()};
}

inline Tokens Prompt(int length, int first = 0) {
  Tokens tokens(length);
  for (TokenId& token : tokens) token = first++ % 100;
  return tokens;
}

struct Recorder final : ReplyListener {
  void OnCached(int cached_tokens) override { cached = cached_tokens; }
  void OnPromptProgress(int computed_tokens) override { progress.push_back(computed_tokens); }
  void OnWait(const Progress& wait) override { waits.push_back(wait.done); }
  [[nodiscard]] bool Ready() const override { return ready; }
  bool Accept(TokenId token) override {
    tokens.push_back(token);
    return std::ssize(tokens) != stop_after;
  }
  void OnGuesses(int checked, int right) override {
    guessed += checked;
    accepted += right;
  }
  void OnEnd(absl::Status status) override {
    EXPECT_FALSE(end.has_value()) << "it ended twice";
    end = status;
  }

  Tokens expected, tokens;
  std::vector<int> progress;
  std::vector<int64_t> waits;
  int cached = -1;
  int guessed = 0, accepted = 0;
  int stop_after = -1;
  bool ready = true;
  std::optional<absl::Status> end;
  std::weak_ptr<Job> job;
};

class SchedulerTest : public ::testing::Test {
 protected:
  static constexpr int kBudget = 200;

  explicit SchedulerTest(int64_t budget = kBudget) : ledger_(budget) {}

  // Without a scope, it shares with no other.
  std::shared_ptr<Context> NewContext(const std::optional<CacheScope>& scope = {}) {
    const CacheScope alone{0, std::to_string(contexts_.size())};
    return contexts_.emplace_back(std::make_shared<Context>(backend_, scope.value_or(alone)));
  }

  [[nodiscard]] Sponsor For(const std::string& app, Priority priority = Priority::kNormal,
                            const std::string& label = "", uint32_t uid = 1) const {
    return {priority, QuotasOf(limits_, {uid, label.empty() ? app : label, app})};
  }

  void Prefill(const std::shared_ptr<Context>& context, const Tokens& tokens) {
    scheduler_.Add(MakePrefillJob(context, {Priority::kBackground}, tokens, /*optional=*/true,
                                  [](const absl::Status&) {}));
  }

  std::shared_ptr<Recorder> Start(const Sponsor& sponsor, const Tokens& prompt, int count) {
    return Start(prompt, count, nullptr, sponsor);
  }

  std::shared_ptr<Recorder> Start(const Tokens& prompt, int count,
                                  const std::shared_ptr<Context>& context = nullptr,
                                  const Sponsor& sponsor = {}) {
    auto recorder = std::make_shared<Recorder>();
    recorder->expected = Continuation(prompt, count);
    const auto job = MakeReplyJob(context ? context : NewContext(), sponsor,
                                  {prompt, count, 100, {.temperature = 0}}, recorder);
    recorder->job = job;
    scheduler_.Add(job);
    return recorder;
  }

  void Step(int steps) {
    for (int i = 0; i < steps; ++i) scheduler_.Step();
  }

  void RunUntilIdle() {
    for (int steps = 0; scheduler_.Step(); ++steps) ASSERT_LT(steps, 100000) << "it goes nowhere";
  }

  static ::testing::AssertionResult Finished(const Recorder& reply) {
    if (!reply.end || !reply.end->ok())
      return ::testing::AssertionFailure() << "it did not end well";
    return ::testing::AssertionResult(reply.tokens == reply.expected) << "its tokens are wrong";
  }

  Limits limits_;
  CachePool::Time now_;
  KvLedger ledger_;
  std::shared_ptr<test::ScriptedBackend> backend_ =
      std::make_shared<test::ScriptedBackend>(ledger_, Hash);
  std::vector<std::shared_ptr<Context>> contexts_;
  CachePool caches_;
  // Steps take no time unless a test moves the clock, so each reading adds a little.
  Scheduler scheduler_{caches_, {.now = [this] { return now_ += std::chrono::microseconds(50); }}};
};

}  // namespace anelmd::test
