#include "daemon/model/pooling.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "daemon/base/status.h"

namespace anelmd {
namespace {

// As in torch.nn.functional.normalize(), so that zeros stay zeros.
constexpr double kShortestLength = 1e-12;

double Combine(Pooling pooling, double so_far, double value, int position) {
  switch (pooling) {
    case Pooling::kLastToken:
      return value;
    case Pooling::kMax:
      return std::max(so_far, value);
    case Pooling::kWeightedMean:
      return so_far + value * (position + 1);
    default:
      return so_far + value;
  }
}

}  // namespace

Pooler::Pooler(const EmbeddingSpec& spec, int tokens, int skipped)
    : poolings_(spec.poolings),
      normalize_(spec.normalize),
      first_(poolings_ == std::vector{Pooling::kLastToken} ? tokens - 1 : skipped) {
  ANELM_CHECK(skipped >= 0 && skipped < tokens);
}

void Pooler::Add(std::span<const float> state) {
  values_.resize(poolings_.size() * state.size());
  auto slot = values_.begin();
  for (const Pooling pooling : poolings_) {
    for (const float value : state) {
      const bool first_of_max = count_ == 0 && pooling == Pooling::kMax;
      *slot = first_of_max ? value : Combine(pooling, *slot, value, first_ + count_);
      ++slot;
    }
  }
  ++count_;
}

double Pooler::DivisorOf(Pooling pooling) const {
  switch (pooling) {
    case Pooling::kMean:
      return count_;
    case Pooling::kRootMean:
      return std::sqrt(count_);
    case Pooling::kWeightedMean:
      return count_ * (first_ + (count_ + 1) / 2.0);
    default:
      return 1;
  }
}

std::vector<float> Pooler::Finish(int dimensions) const {
  ANELM_CHECK(dimensions > 0 && dimensions <= std::ssize(values_));
  const size_t width = values_.size() / poolings_.size();
  std::vector<double> kept(dimensions);
  double squares = 0;
  for (size_t i = 0; i < kept.size(); ++i) {
    kept[i] = values_[i] / DivisorOf(poolings_[i / width]);
    squares += kept[i] * kept[i];
  }
  const double length = normalize_ ? std::max(std::sqrt(squares), kShortestLength) : 1;
  std::vector<float> vector(dimensions);
  std::ranges::transform(kept, vector.begin(),
                         [length](double value) { return static_cast<float>(value / length); });
  return vector;
}

}  // namespace anelmd
