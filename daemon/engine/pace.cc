#include "daemon/engine/pace.h"

#include <algorithm>
#include <cmath>

namespace anelmd {
namespace {

// Shorter steps would help nobody.
constexpr Pace::Seconds kShortestStep{0.005};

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

void Pace::Record(int rows, double work, Seconds taken) {
  if (taken.count() <= 0) return;
  if (rows == 1) {
    single_row_ = Seconds(Blend(single_row_.value_or(taken).count(), taken.count()));
    return;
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
