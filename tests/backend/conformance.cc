#include "tests/backend/conformance.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "tests/support/status_matchers.h"

namespace anelmd::test {

::testing::AssertionResult BackendConformance::Same(std::span<const float> actual,
                                                    std::span<const float> expected) {
  const double error = RelativeError(actual, expected);
  const double allowed = GetParam().repeat_tolerance;
  const bool same = allowed > 0
                        ? error <= allowed
                        : std::memcmp(actual.data(), expected.data(), expected.size_bytes()) == 0;
  return ::testing::AssertionResult(same) << "the relative error is " << error;
}

std::vector<float> BackendConformance::Alone(std::span<const TokenId> tokens, int first) {
  const SequenceId sequence = backend_->Open();
  std::vector<float> logits = Feed(*backend_, sequence, tokens, 32);
  backend_->Close(sequence);
  logits.erase(logits.begin(), logits.begin() + first * model_.spec.vocab_size);
  return logits;
}

std::vector<TokenId> BackendConformance::UpTo(int count, unsigned seed) const {
  return model_.RandomTokens(std::min(count, model_.spec.context_length), seed);
}

namespace {

// Every position's final hidden state, computed alone in steps of at most `chunk`.
std::vector<float> StatesOf(Backend& backend, std::span<const TokenId> tokens, int chunk) {
  const SequenceId sequence = backend.Open();
  std::vector<float> states;
  while (!tokens.empty()) {
    const int count =
        std::min({chunk, backend.info().rows_per_step, static_cast<int>(tokens.size())});
    const StepEntry entry{
        .sequence = sequence, .tokens = tokens.first(count), .hidden_rows = count};
    const float* hidden = Must(backend.Step({&entry, 1})).hidden;
    states.insert(states.end(), hidden, hidden + count * backend.info().hidden_size);
    tokens = tokens.subspan(count);
  }
  backend.Close(sequence);
  return states;
}

TEST_P(BackendConformance, EveryFamilyMatchesTransformers) {
  for (const std::string& name : GetParam().families) {
    const TinyModel model(name);
    const auto backend = GetParam().make(model, ledger_);
    const double error =
        RelativeError(Feed(*backend, backend->Open(), model.tokens, 20), model.expected_logits);
    RecordProperty(name, std::to_string(error));
    EXPECT_LT(error, GetParam().tolerance) << name;
  }
}

TEST_P(BackendConformance, ChunkingChangesNothing) {
  const auto tokens = UpTo(600, 1);
  const std::vector<float> expected = Alone(tokens);
  for (const int chunk : {1, 7}) {
    const SequenceId sequence = backend_->Open();
    EXPECT_TRUE(Same(Feed(*backend_, sequence, tokens, chunk), expected)) << chunk;
    backend_->Close(sequence);
  }
}

TEST_P(BackendConformance, APromptReadWithoutLogitsLeavesTheSameCache) {
  const auto tokens = UpTo(600, 2);
  const int unread = static_cast<int>(tokens.size()) - 10;
  const SequenceId sequence = backend_->Open();
  for (auto rest = std::span(tokens).first(unread); !rest.empty();) {
    const StepEntry entry{
        sequence, rest.first(std::min<size_t>(rest.size(), backend_->info().rows_per_step))};
    ASSERT_TRUE(IsOk(backend_->Step({&entry, 1})));
    rest = rest.subspan(entry.tokens.size());
  }
  EXPECT_TRUE(
      Same(Feed(*backend_, sequence, std::span(tokens).last(10), 3), Alone(tokens, unread)));
}

TEST_P(BackendConformance, SequencesThatShareStepsGetWhatTheyGetAlone) {
  struct Stream {
    SequenceId sequence;
    std::vector<TokenId> tokens;
    std::vector<float> expected;
    int done = 0;
  };
  const BackendInfo& info = backend_->info();
  std::vector<Stream> streams;
  for (int i = 0; i < 5; ++i) {
    auto tokens = UpTo(20 + 70 * i, 10 + i);
    streams.push_back({backend_->Open(), tokens, Alone(tokens)});
  }
  std::mt19937 random(3);
  while (!streams.empty()) {
    std::shuffle(streams.begin(), streams.end(), random);
    std::vector<StepEntry> entries;
    int rows_left = std::min(info.rows_per_step, info.logit_rows_per_step);
    for (const Stream& stream : streams) {
      const int count = std::min<int>({1 + static_cast<int>(random() % 9), rows_left,
                                       static_cast<int>(stream.tokens.size()) - stream.done});
      if (count == 0 || std::ssize(entries) == info.sequences_per_step) break;
      rows_left -= count;
      entries.push_back({stream.sequence, std::span(stream.tokens).subspan(stream.done, count),
                         static_cast<int>(random() % (count + 1))});
    }
    const Logits logits = Must(backend_->Step(entries));
    int row = 0;
    for (size_t i = 0; i < entries.size(); ++i) {
      Stream& stream = streams[i];
      stream.done += static_cast<int>(entries[i].tokens.size());
      for (int position = stream.done - entries[i].logit_rows; position < stream.done; ++position) {
        ASSERT_TRUE(
            Same(logits.Row(row++),
                 std::span(stream.expected).subspan(position * info.vocab_size, info.vocab_size)));
      }
    }
    std::erase_if(streams, [](const Stream& s) { return s.done == std::ssize(s.tokens); });
  }
}

// The head has more rows than a state has values, so only the right state gives these logits.
TEST_P(BackendConformance, HiddenStatesGiveTheLogitsOfTransformers) {
  if (backend_->info().hidden_size == 0) {
    const StepEntry entry{.sequence = backend_->Open(),
                          .tokens = std::span(model_.tokens).first(1),
                          .hidden_rows = 1};
    EXPECT_TRUE(FailsWith(backend_->Step({&entry, 1}), Reason::kInvalidRequest));
    return;
  }
  for (const std::string& name : GetParam().families) {
    const TinyModel model(name);
    const auto backend = GetParam().make(model, ledger_);
    const int width = model.spec.hidden_size;
    ASSERT_EQ(backend->info().hidden_size, width);
    std::vector<float> head(static_cast<size_t>(model.spec.vocab_size) * width);
    ASSERT_TRUE(IsOk(model.weights.head.value_or(model.weights.embedding).ReadRows(0, head)));
    const std::vector<float> states = StatesOf(*backend, model.tokens, 48);
    std::vector<float> logits;
    for (auto state = states.begin(); state != states.end(); state += width) {
      for (auto row = head.begin(); row != head.end(); row += width) {
        logits.push_back(std::inner_product(row, row + width, state, 0.0F));
      }
    }
    EXPECT_LT(RelativeError(logits, model.expected_logits), GetParam().tolerance) << name;
  }
}

TEST_P(BackendConformance, HiddenStatesAndLogitsShareStepsUnchanged) {
  const size_t width = backend_->info().hidden_size;
  if (width == 0) return;
  const size_t vocabulary = backend_->info().vocab_size;
  const auto tokens = model_.RandomTokens(9, 13);
  const std::vector<float> states = StatesOf(*backend_, tokens, 2);
  const std::vector<float> logits = Alone(tokens);
  std::vector<StepEntry> entries;
  for (const auto& [logit_rows, hidden_rows] : {std::pair{0, 3}, {2, 0}, {0, 0}, {1, 9}, {4, 2}}) {
    entries.push_back({backend_->Open(), tokens, logit_rows, nullptr, hidden_rows});
  }
  const Logits step = Must(backend_->Step(entries));
  const float* state = step.hidden;
  int row = 0;
  for (const StepEntry& entry : entries) {
    for (int back = entry.hidden_rows; back > 0; --back, state += width) {
      EXPECT_TRUE(Same({state, width}, std::span(states).last(back * width).first(width)));
    }
    for (int back = entry.logit_rows; back > 0; --back) {
      EXPECT_TRUE(
          Same(step.Row(row++), std::span(logits).last(back * vocabulary).first(vocabulary)));
    }
  }
}

TEST_P(BackendConformance, TruncatedPositionsLeaveNoTrace) {
  const auto tokens = model_.RandomTokens(90, 4);
  const SequenceId sequence = backend_->Open();
  for (const int length : {0, 31, 32, 45}) {
    const int held = backend_->Truncate(sequence, 0);
    ASSERT_EQ(held, 0);
    Feed(*backend_, sequence, std::span(tokens).first(length), 16);
    Feed(*backend_, sequence, model_.RandomTokens(70, 5), 16);
    const int kept = backend_->Truncate(sequence, length);
    ASSERT_LE(kept, length);
    EXPECT_TRUE(
        Same(Feed(*backend_, sequence, std::span(tokens).subspan(kept), 5), Alone(tokens, kept)));
  }
  EXPECT_EQ(backend_->Truncate(sequence, 1000), 90);
}

TEST_P(BackendConformance, AForkAndItsSourceGoTheirOwnWays) {
  const auto original = model_.RandomTokens(80, 6);
  auto branch = model_.RandomTokens(80, 7);
  std::copy_n(original.begin(), 45, branch.begin());
  const SequenceId source = backend_->Open();
  Feed(*backend_, source, std::span(original).first(50), 16);

  const int64_t before = ledger_.used();
  const ForkedSequence fork = Must(backend_->Fork(source, 45));
  ASSERT_LE(fork.length, 45);
  EXPECT_EQ(ledger_.used() == before, backend_->info().fork_shares_memory);

  EXPECT_TRUE(Same(Feed(*backend_, fork.sequence, std::span(branch).subspan(fork.length, 10), 4),
                   Alone(std::span(branch).first(fork.length + 10), fork.length)));
  EXPECT_TRUE(
      Same(Feed(*backend_, source, std::span(original).subspan(50), 4), Alone(original, 50)));
  backend_->Close(source);
  EXPECT_TRUE(Same(Feed(*backend_, fork.sequence, std::span(branch).subspan(fork.length + 10), 4),
                   Alone(branch, fork.length + 10)));
}

TEST_P(BackendConformance, ExportedRangesRebuildASequence) {
  const auto tokens = model_.RandomTokens(75, 8);
  const SequenceId source = backend_->Open();
  Feed(*backend_, source, std::span(tokens).first(70), 16);
  const auto head = Must(backend_->Export(source, 0, 41));
  const auto tail = Must(backend_->Export(source, 41, 70));
  EXPECT_FALSE(backend_->Export(source, 0, 71).ok());
  backend_->Close(source);

  const SequenceId copy = backend_->Open();
  EXPECT_FALSE(backend_->Import(copy, tail).ok()) << "out of order";
  EXPECT_FALSE(backend_->Import(copy, std::span(head).first(head.size() - 1)).ok()) << "cut";
  ASSERT_TRUE(IsOk(backend_->Import(copy, head)));
  ASSERT_TRUE(IsOk(backend_->Import(copy, tail)));
  EXPECT_TRUE(Same(Feed(*backend_, copy, std::span(tokens).last(5), 1), Alone(tokens, 70)));
}

TEST_P(BackendConformance, AStepPastTheBudgetChangesNothing) {
  const auto tokens = model_.RandomTokens(36, 9);
  const SequenceId first = backend_->Open();
  const SequenceId second = backend_->Open();
  Feed(*backend_, first, std::span(tokens).first(32), 16);
  const int64_t one_sequence = ledger_.used();
  // There is room for a part of the step, if it can have parts.
  const bool shares_steps = backend_->info().sequences_per_step > 1;
  const int64_t hoard = ledger_.budget() - (shares_steps ? 2 : 1) * one_sequence;
  ASSERT_TRUE(IsOk(ledger_.Account()->Charge(hoard)));

  const SequenceId third = backend_->Open();
  const std::vector<StepEntry> entries = {{second, std::span(tokens).first(2), 1},
                                          {third, std::span(tokens).first(2), 1},
                                          {first, std::span(tokens).last(4), 1}};
  EXPECT_TRUE(FailsWith(backend_->Step(std::span(entries).first(shares_steps ? 3 : 1)),
                        Reason::kOutOfMemory, "--kv-budget"));
  ledger_.Account()->Refund(hoard);
  EXPECT_EQ(ledger_.used(), one_sequence);
  EXPECT_TRUE(Same(Feed(*backend_, first, std::span(tokens).last(4), 4), Alone(tokens, 32)));
  EXPECT_TRUE(Same(Feed(*backend_, second, tokens, 4), Alone(tokens)));
}

TEST_P(BackendConformance, ClosingReturnsEveryByte) {
  const SequenceId sequence = backend_->Open();
  EXPECT_EQ(ledger_.used(), 0);
  Feed(*backend_, sequence, model_.RandomTokens(70, 10), 32);
  const SequenceId fork = Must(backend_->Fork(sequence, 40)).sequence;
  Feed(*backend_, fork, model_.RandomTokens(3, 11), 32);
  EXPECT_GT(ledger_.used(), 0);
  backend_->Close(sequence);
  backend_->Close(fork);
  EXPECT_EQ(ledger_.used(), 0);
}

TEST_P(BackendConformance, MalformedStepsAreRefusedAndChangeNothing) {
  const BackendInfo& info = backend_->info();
  const SequenceId sequence = backend_->Open();
  const std::vector<TokenId> two = {1, 2};
  const std::vector<TokenId> unknown = {info.vocab_size};
  const std::vector<TokenId> negative = {-1};
  const std::vector<TokenId> too_many(info.rows_per_step + 1, 1);
  for (const std::vector<StepEntry>& entries :
       std::vector<std::vector<StepEntry>>{{},
                                           {{sequence, {}, 0}},
                                           {{sequence, two, 3}},
                                           {{sequence, two, 0, nullptr, 3}},
                                           {{sequence, unknown, 1}},
                                           {{sequence, negative, 1}},
                                           {{sequence, too_many, 1}},
                                           {{sequence, two, 1}, {sequence, two, 1}}}) {
    EXPECT_TRUE(FailsWith(backend_->Step(entries), Reason::kInvalidRequest));
  }
  EXPECT_TRUE(Same(Feed(*backend_, sequence, two, 2), Alone(two)));
}

TEST_P(BackendConformance, ASequenceFillsItsContextAndNoMore) {
  model_.spec.context_length = 70;
  const auto backend = GetParam().make(model_, ledger_);
  ASSERT_EQ(backend->info().context, 70);
  const auto tokens = model_.RandomTokens(70, 12);
  const SequenceId sequence = backend->Open();
  Feed(*backend, sequence, tokens, 32);
  const StepEntry one_more{sequence, std::span(tokens).first(1), 1};
  EXPECT_TRUE(FailsWith(backend->Step({&one_more, 1}), Reason::kInvalidRequest, "71", "70"));
}

}  // namespace
}  // namespace anelmd::test
