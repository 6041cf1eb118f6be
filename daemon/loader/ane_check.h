#pragma once

#include <array>
#include <vector>

#include "daemon/backend/backend.h"
#include "daemon/base/cancel.h"
#include "daemon/model/spec.h"
#include "daemon/text/tokenizer.h"

// The self-check: two sessions, stepped together in chunks, must give the CPU's logits.
namespace anelmd {

// The most that Agreement::error may be. docs/neural-engine.md has the measurements behind it.
inline constexpr double kSelfCheckBound = 0.15;

struct Agreement {
  // At the worst position, the standard deviation of the logits' errors over that of the logits.
  // Neither changes with a shift that softmax would cancel. Infinite if a logit is not finite.
  double error = 0;
  int positions = 0;
  int same_top = 0;         // positions with the CPU's likeliest token
  double step_seconds = 0;  // of the quickest step

  // BACKEND_FAILED, with both figures, past the bound.
  [[nodiscard]] absl::Status Verdict() const;
};

using CheckTexts = std::array<std::vector<TokenId>, 2>;

// Ordinary text, since a model's numbers are least stable on noise. Without a tokenizer, or where
// it gives too few usable tokens, they are made up.
CheckTexts MakeCheckTexts(const ModelSpec& spec, const Tokenizer* tokenizer);

// What the CPU made of the texts: a few megabytes. Immutable.
class Reference {
 public:
  static absl::StatusOr<Reference> Record(Backend& cpu, CheckTexts texts,
                                          const Cancellation& cancellation);

  // Runs the texts in steps of `rows`, and leaves no sequence open. Fails only if a step does.
  absl::StatusOr<Agreement> Compare(Backend& backend, int rows,
                                    const Cancellation& cancellation) const;

 private:
  struct Position {
    std::vector<float> sample;  // logits from all over the vocabulary
    TokenId top = 0;
  };

  CheckTexts texts_;
  std::array<std::vector<Position>, 2> positions_;
};

}  // namespace anelmd
