#pragma once

namespace anelmd {

// On what terms a reply may add guesses at its next tokens to a step.
struct GuessTerms {
  int most = 0;
  double cost = 0;  // of each, as a share of the time that a token takes without any
};

// How many guesses give the most tokens for the time. `chance(i)` is that guess i is right if those
// before it are.
template <typename ChanceAt>
int WorthGuessing(GuessTerms terms, const ChanceAt& chance) {
  double tokens = 1;
  double time = 1;
  double all_right = 1;
  for (int count = 0; count < terms.most; ++count) {
    all_right *= chance(count);
    if (all_right * time <= terms.cost * tokens) return count;
    tokens += all_right;
    time += terms.cost;
  }
  return terms.most;
}

// How often some kind of guess has been right of late.
class Chance {
 public:
  explicit constexpr Chance(double expected) : value_(expected) {}

  void Record(bool right) { value_ += ((right ? 1 : 0) - value_) / 8; }
  [[nodiscard]] double value() const { return value_; }

 private:
  double value_;
};

}  // namespace anelmd
