#pragma once

#include <chrono>
#include <optional>

#include "daemon/backend/backend.h"
#include "daemon/engine/guess_terms.h"

namespace anelmd {

// Work is counted in rows at the start of a sequence. Later rows count for more.
double WorkOf(const BackendInfo& backend, int position, int rows);

// The most rows from `position` on that `work` pays for.
int RowsWithin(const BackendInfo& backend, int position, double work);

// How much work each part of one step may be.
struct Allowance {
  double replies = 0;  // when apps compete for the step
  double riders = 0;   // replies of a lower priority than the step's
  double prompts_beside_replies = 0;
  double prompts_alone = 0;
};

// Learns how fast one backend is, so that its steps can be sized by time. Not thread-safe.
class Pace {
 public:
  using Seconds = std::chrono::duration<double>;

  // A step that replies are waiting on takes about this many times as long as one of a single row.
  static constexpr double kSharedStep = 4.5;
  // Any other takes this long, or as long as a shared one if that is more. A new request waits for
  // the step in hand, while a long step wastes least on reading the weights.
  static constexpr Seconds kLoneStep{0.2};

  [[nodiscard]] Allowance Allow(const BackendInfo& backend) const;

  // For each reply in a step that has only `replies`, of so many `apps`. The longest is at
  // `position`.
  [[nodiscard]] GuessTerms TermsFor(const BackendInfo& backend, int replies, int apps,
                                    int position) const;

  void Record(int rows, int logit_rows, double work, Seconds taken);

 private:
  [[nodiscard]] Seconds SharedStep() const;

  std::optional<Seconds> single_row_;
  int steps_since_single_row_ = 0;
  // What each further row with logits adds to that, as a share of it.
  std::optional<double> further_row_;
  // Work to the second, which is less in short steps.
  std::optional<double> short_rate_, long_rate_;
};

}  // namespace anelmd
