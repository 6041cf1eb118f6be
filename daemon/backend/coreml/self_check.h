#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "daemon/backend/coreml/runner.h"
#include "daemon/base/cancel.h"

// A bundle has no twin on the CPU, so it is checked against itself: other ways to compute a
// position must give the logits that it gives when it reads one token at a time into an empty
// state.
namespace anelmd::coreml {

// docs/bundles.md has the measurements behind these. Padding only saves time, so it must do better.
inline constexpr double kAgreementBound = 0.15;
inline constexpr double kPaddingBound = 0.03;

// Each is the standard deviation of the logits' errors over that of the logits, at the worst
// position; or infinity if one is not finite; or why that way could not be tried.
struct Agreement {
  absl::StatusOr<double> rewound;  // with later tokens in the state, which the mask must hide
  absl::StatusOr<double> batched;
  absl::StatusOr<double> padded;
  absl::StatusOr<double> copied;  // on a copy of the state
};

// `text` is repeated as needed. It uses the two highest state ids, and releases them. Fails if it
// is cancelled, if single tokens do not run, or if the runner is lost.
absl::StatusOr<Agreement> Measure(Runner& runner, std::span<const TokenId> text,
                                  const Cancellation& cancellation);

// OK within the bound, and otherwise what went wrong, in words that follow a colon.
absl::Status Judge(const absl::StatusOr<double>& error, double bound);

// A runner that has passed, and how it may be used.
struct CheckedRunner {
  std::unique_ptr<Runner> runner;
  Method method = Method::kSingles;
  bool copies_states = false;
  std::vector<std::string> warnings;
};

// Chooses the fastest method that agrees. BACKEND_FAILED if single tokens are not to be trusted;
// which is so if batches disagree with them although the converter `promises_prefill`.
absl::StatusOr<CheckedRunner> Approve(std::unique_ptr<Runner> runner, const Agreement& agreement,
                                      bool promises_prefill);

}  // namespace anelmd::coreml
