#include "daemon/engine/pace.h"

#include <algorithm>
#include <cmath>

namespace anelmd {
namespace {

// Shorter steps would help nobody.
constexpr Pace::Seconds kShortestStep{0.005};

constexpr int kMostGuesses = 15;
constexpr int kMostStepsUntimed = 64;

// Where programs have fixed shapes, a row beyond these takes a second pass.
constexpr int kRowsOfSmallShapes = 8;

// What a further row is taken to cost until it has been timed, and the bounds on that. Were it
// thought as dear as a step, no guess would ever be made to show otherwise.
constexpr double kUsualFurtherRow = 0.25;
constexpr double kCheapestFurtherRow = 0.02;
constexpr double kDearestFurtherRow = 0.7;

// One step that the system held up must not sway it far.
double Blend(double average, double sample) {
  return average + (std::clamp(sample, average / 2, average * 2) - average) / 4;
}

}  // namespace

double WorkOf(const BackendInfo& backend, int position, int rows) {
  if (backend.doubling_depth == 0) return rows;
  return rows * (1 + (position + (rows - 1) / 2.0) / backend.doubling_depth);
}

int RowsWithin(const BackendInfo& backend, int position, double work) {
  int fits = 0;
  for (int too_many = backend.rows_per_step + 1; too_many - fits > 1;) {
    const int middle = (fits + too_many) / 2;
    (WorkOf(backend, position, middle) <= work ? fits : too_many) = middle;
  }
  return fits;
}

Pace::Seconds Pace::SharedStep() const {
  return std::max(kShortestStep, kSharedStep * single_row_.value_or(Seconds(0)));
}

Allowance Pace::Allow(const BackendInfo& backend) const {
  const double liked = backend.shared_prefill_rows;
  if (backend.doubling_depth == 0) {
    const double all = backend.rows_per_step;
    return {.replies = all, .riders = all, .prompts_beside_replies = liked, .prompts_alone = all};
  }
  const double shared =
      single_row_ && short_rate_ ? *short_rate_ * SharedStep().count() : 2 * liked;
  const double alone = long_rate_ ? *long_rate_ * kLoneStep.count() : 0;
  return {.replies = shared,
          .riders = shared / 4,
          .prompts_beside_replies = shared,
          .prompts_alone = std::max(shared, alone)};
}

GuessTerms Pace::TermsFor(const BackendInfo& backend, int replies, int apps, int position) const {
  // All else is measured against a step of one row, so now and then there must be one.
  if (replies == 1 && (!single_row_ || steps_since_single_row_ >= kMostStepsUntimed)) return {};
  const bool fixed_shapes = backend.doubling_depth == 0;
  const double further =
      further_row_.value_or(fixed_shapes ? kCheapestFurtherRow : kUsualFurtherRow);
  const int timely = std::max(static_cast<int>(kSharedStep),
                              RowsWithin(backend, position, Allow(backend).replies));
  int rows = std::min(backend.logit_rows_per_step, fixed_shapes ? kRowsOfSmallShapes : timely);
  // No app waits longer for a token than it would if each had a step of its own.
  if (apps > 1) rows = std::min(rows, 1 + static_cast<int>((apps - 1) / further));
  // The fuller a step, the less of its time goes to reading the weights, and so the less is saved.
  return {.most = std::clamp(rows / replies - 1, 0, kMostGuesses),
          .cost = further * replies / (1 + further * (replies - 1))};
}

void Pace::Record(int rows, int logit_rows, double work, Seconds taken) {
  if (taken.count() <= 0) return;
  steps_since_single_row_ =
      rows == 1 ? 0 : std::min(steps_since_single_row_ + 1, kMostStepsUntimed);
  if (rows == 1) {
    single_row_ = Seconds(Blend(single_row_.value_or(taken).count(), taken.count()));
    return;
  }
  if (single_row_ && logit_rows == rows) {
    const double further = std::clamp((taken / *single_row_ - 1) / (rows - 1), kCheapestFurtherRow,
                                      kDearestFurtherRow);
    further_row_ = std::lerp(further_row_.value_or(further), further, 0.25);
  }
  const double rate = work / taken.count();
  const auto learn = [&](std::optional<double>& known, Seconds step) {
    // A step far shorter than it might have been was slow for lack of work.
    if (!known || rate > *known || taken > step / 2) known = Blend(known.value_or(rate), rate);
  };
  const bool was_short = !short_rate_ || work <= 2 * *short_rate_ * SharedStep().count();
  if (single_row_ && was_short) learn(short_rate_, SharedStep());
  learn(long_rate_, kLoneStep);
}

}  // namespace anelmd
