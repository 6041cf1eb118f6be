#include "daemon/backend/coreml/self_check.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace anelmd::coreml {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
constexpr StateId kReferenceState{std::numeric_limits<uint64_t>::max()};
constexpr StateId kTrialState{std::numeric_limits<uint64_t>::max() - 1};

// One token that a mask shows or hides wrongly counts for most where there are few others.
constexpr int kEarlyPositions = 4;
constexpr int kMostRemainder = 5;

// Of an argmax bundle's row, those of the winners.
std::vector<float> Meaningful(std::vector<float> logits) {
  std::erase(logits, kNoLogit);
  return logits;
}

double Spread(std::span<const float> values) {
  double mean = 0;
  for (const float value : values) mean += value;
  mean /= static_cast<double>(values.size());
  double squares = 0;
  for (const float value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size()));
}

double Disagreement(std::vector<float> logits, std::span<const float> expected) {
  // A few winners may lie closer together than any model's logits do.
  constexpr double kLeastSpread = 0.5;
  if (logits.size() != expected.size()) return kUnbounded;
  for (size_t i = 0; i < logits.size(); ++i) logits[i] -= expected[i];
  const double error = Spread(logits) / std::max(Spread(expected), kLeastSpread);
  return std::isfinite(error) ? error : kUnbounded;
}

class Trials {
 public:
  Trials(Runner& runner, std::span<const TokenId> text, const Cancellation& cancellation)
      : runner_(runner), cancellation_(cancellation) {
    const Geometry& geometry = runner.geometry();
    // A batch that starts at 0 would not show one that ignores its position.
    const int64_t lead = geometry.batch < geometry.context ? 1 : 0;
    lead_ = static_cast<int>(lead);
    batch_end_ = static_cast<int>(lead + geometry.batch);
    remainder_end_ =
        lead_ + static_cast<int>(std::clamp<int64_t>(geometry.batch - 1, 0, kMostRemainder));
    const int64_t length =
        std::min<int64_t>(std::max(batch_end_, kEarlyPositions) + 1, geometry.context);
    for (int64_t i = 0; i < length; ++i) tokens_.push_back(text[i % text.size()]);
  }

  absl::Status RecordSingles() {
    for (int position = 0; position <= last(); ++position) {
      RETURN_IF_ERROR(cancellation_.Check());
      const bool wanted = position < kEarlyPositions || position == remainder_end_ ||
                          position == batch_end_ || position == last();
      std::vector<float> logits;
      RETURN_IF_ERROR(Feed(kReferenceState, position, position + 1, Method::kSingles,
                           wanted ? &logits : nullptr));
      if (wanted) expected_[position] = Meaningful(std::move(logits));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<double> Copied() {
    runner_.Release(kTrialState);
    RETURN_IF_ERROR(runner_.Copy(kReferenceState, kTrialState, last()));
    return Compare(kTrialState, last(), last());
  }

  absl::StatusOr<double> Rewound() { return Compare(kReferenceState, 0, kEarlyPositions - 1); }

  absl::StatusOr<double> Prefilled(Method method) {
    if (runner_.geometry().batch == 0)
      return Error(Reason::kBackendFailed, "prefill is not loaded");
    const int end = method == Method::kPadded ? remainder_end_ : batch_end_;
    runner_.Release(kTrialState);
    if (lead_ > 0) RETURN_IF_ERROR(Feed(kTrialState, 0, lead_, Method::kSingles, nullptr));
    RETURN_IF_ERROR(Feed(kTrialState, lead_, end, method, nullptr));
    return Compare(kTrialState, lead_ + 1, end);
  }

 private:
  [[nodiscard]] int last() const { return static_cast<int>(tokens_.size()) - 1; }

  absl::Status Feed(StateId state, int begin, int end, Method method, std::vector<float>* logits) {
    return runner_.Feed(state, begin, std::span(tokens_).subspan(begin, end - begin), method,
                        logits);
  }

  // At each recorded position from `low` to `high`. Going backwards, each reads only what the state
  // held before.
  absl::StatusOr<double> Compare(StateId state, int low, int high) {
    double worst = 0;
    for (const auto& [position, expected] : expected_) {
      if (position < low || position > high) continue;
      RETURN_IF_ERROR(cancellation_.Check());
      std::vector<float> logits;
      RETURN_IF_ERROR(Feed(state, position, position + 1, Method::kSingles, &logits));
      worst = std::max(worst, Disagreement(Meaningful(std::move(logits)), expected));
    }
    return worst;
  }

  Runner& runner_;
  const Cancellation& cancellation_;
  int lead_ = 0, batch_end_ = 0, remainder_end_ = 0;
  std::vector<TokenId> tokens_;
  std::map<int, std::vector<float>, std::greater<>> expected_;  // by position
};

absl::Status CheckFailure(std::string_view way, const absl::Status& fault) {
  return Error(Reason::kBackendFailed,
               "the self-check failed {}: {}; run `anelmctl selftest` on this bundle, and try "
               "another conversion of the model, or its safetensors or GGUF files",
               way, MessageOf(fault));
}

}  // namespace

absl::StatusOr<Agreement> Measure(Runner& runner, std::span<const TokenId> text,
                                  const Cancellation& cancellation) {
  const absl::Cleanup release = [&] {
    runner.Release(kReferenceState);
    runner.Release(kTrialState);
  };
  Trials trials(runner, text, cancellation);
  RETURN_IF_ERROR(trials.RecordSingles());
  const Agreement agreement{.rewound = trials.Rewound(),
                            .batched = trials.Prefilled(Method::kBatches),
                            .padded = trials.Prefilled(Method::kPadded),
                            .copied = trials.Copied()};
  RETURN_IF_ERROR(cancellation.Check());
  // Every call after the loss gives its cause.
  if (runner.lost()) RETURN_IF_ERROR(agreement.copied.status());
  return agreement;
}

absl::Status Judge(const absl::StatusOr<double>& error, double bound) {
  if (!error.ok() || *error <= bound) return error.status();
  if (std::isinf(*error)) return Error(Reason::kBackendFailed, "its arithmetic overflowed");
  return Error(Reason::kBackendFailed, "logits differ by {:.1f}%, and the bound is {:.0f}%",
               100 * *error, 100 * bound);
}

absl::StatusOr<CheckedRunner> Approve(std::unique_ptr<Runner> runner, const Agreement& agreement,
                                      bool promises_prefill) {
  if (const absl::Status rewound = Judge(agreement.rewound, kAgreementBound); !rewound.ok()) {
    return CheckFailure("on single tokens after a rewind", rewound);
  }
  CheckedRunner checked{.runner = std::move(runner)};
  const absl::Status batched = Judge(agreement.batched, kAgreementBound);
  if (batched.ok()) {
    checked.method =
        Judge(agreement.padded, kPaddingBound).ok() ? Method::kPadded : Method::kBatches;
  } else if (promises_prefill && agreement.batched.ok()) {
    return CheckFailure("on batches against single tokens", batched);
  } else {
    RETURN_IF_ERROR(checked.runner->DropPrefill());
    checked.warnings.push_back(fmt::format(
        "this bundle reads prompts slowly, one token at a time, since batches fail here ({}); "
        "another conversion of the model may do better",
        MessageOf(batched)));
  }
  const absl::Status copied = Judge(agreement.copied, kAgreementBound);
  checked.copies_states = copied.ok();
  if (!copied.ok()) {
    checked.warnings.push_back(fmt::format(
        "forks and restored sessions of this bundle read their history again, since Core ML's "
        "states cannot be copied here ({}); please report that with `anelmctl selftest`",
        MessageOf(copied)));
  }
  return checked;
}

}  // namespace anelmd::coreml
