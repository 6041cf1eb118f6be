#pragma once

#include "daemon/backend/cpu/kernels/simd_rows.h"

// Attention as two products with a softmax between. simd_tiles.h has the rules for `S`.
namespace anelmd::cpu::simd {

inline constexpr int kPanelsPerPage = kPageKeys / kLanes;

// Steps of a tile between its prefetches.
inline constexpr int kFetchSteps = 8;

// Prefetches one head's keys or values. Pages lie far apart and are short, so it takes a line from
// each in turn, and their misses overlap.
template <typename S>
class PageFetcher {
 public:
  // Takes the pages from `first` up to `last` or a null one.
  ANELM_INLINE PageFetcher(const uint16_t* const* pages, int first, int last, int head_dim)
      : pages_(pages + first) {
    while (first + count_ < last && pages_[count_] != nullptr) ++count_;
    end_ = count_ == 0 ? 0 : sizeof(uint16_t) * kPageKeys * head_dim;
  }

  // Keeps pace with a tile that has read so many more bytes.
  ANELM_INLINE void Advance(int bytes) {
    for (owed_ += bytes; owed_ > 0 && offset_ < end_; offset_ += kCacheLine) {
      for (int page = 0; page < count_; ++page) Prefetch<S>(pages_[page], offset_);
      owed_ -= count_ * kCacheLine;
    }
  }

 private:
  const uint16_t* const* pages_;
  int count_ = 0;
  int owed_ = 0;
  size_t offset_ = 0;
  size_t end_;
};

// scores[row][key] for some panels of keys.
template <typename S, int kRows, int kPanels>
ANELM_OUTLINE void ScoreTile(const Attention& attention, const float* queries, int first_panel,
                             float* scores, PageFetcher<S>& fetcher) {
  const size_t head_dim = attention.head_dim;
  const uint16_t* panels[kPanels];
  ANELM_UNROLL for (int i = 0; i < kPanels; ++i) {
    const int panel = first_panel + i;
    panels[i] = attention.keys[panel / kPanelsPerPage] + panel % kPanelsPerPage * head_dim * kLanes;
  }
  Totals<S, kRows, kPanels> totals;
  for (size_t i = 0; i < head_dim;) {
    fetcher.Advance(kFetchSteps * kPanels * kLanes * sizeof(uint16_t));
    const size_t end = i + kFetchSteps < head_dim ? i + kFetchSteps : head_dim;
    ANELM_ROLLED for (; i < end; ++i) {
      totals.template Add<FloatFormat::kF16>(queries + i, head_dim, panels, i * kLanes);
    }
  }
  totals.Store(scores + first_panel * kLanes, kAttentionKeys);
}

// Turns a row's scores in `span`, which is whole vectors, into weights: zero outside `range`.
template <typename S>
SoftmaxPart Softmax(float* scores, KeyRange range, KeyRange span) {
  if (range.first >= range.last) range = {span.last, span.last};
  const auto fill_outside = [&](float value) {
    for (int key = span.first; key < range.first; ++key) scores[key] = value;
    for (int key = range.last; key < span.last; ++key) scores[key] = value;
  };
  fill_outside(kLowestScore);
  typename S::Floats largest = S::Splat(kLowestScore);
  for (int key = span.first; key < span.last; key += kLanes) {
    largest = S::Max(S::Load(scores + key), largest);
  }
  const float max = S::LargestLane(largest);
  for (int key = span.first; key < span.last; key += kLanes) {
    S::Store(scores + key, Exp<S>(S::Add(S::Load(scores + key), S::Splat(-max))));
  }
  fill_outside(0.0F);
  typename S::Floats sums = S::Splat(0.0F);
  for (int key = span.first; key < span.last; key += kLanes) {
    sums = S::Add(sums, S::Load(scores + key));
  }
  return {max, S::SumLanes(sums)};
}

// The weighted sum of the values in `span`, which is whole vectors, for some panels of dimensions.
template <typename S, int kRows, int kPanels>
ANELM_OUTLINE void ValueTile(const Attention& attention, const float* weights, KeyRange span,
                             int first_panel, float* output, size_t output_stride,
                             PageFetcher<S>& fetcher) {
  Totals<S, kRows, kPanels> totals;
  for (size_t key = span.first; key < static_cast<size_t>(span.last); key += kFetchSteps) {
    fetcher.Advance(kFetchSteps * kPanels * kLanes * sizeof(uint16_t));
    const uint16_t* values = attention.values[key / kPageKeys] + key % kPageKeys * kLanes;
    const uint16_t* panels[kPanels];
    ANELM_UNROLL for (int i = 0; i < kPanels; ++i) {
      panels[i] = values + (first_panel + i) * kPageKeys * kLanes;
    }
    ANELM_ROLLED for (size_t i = 0; i < kFetchSteps; ++i) {
      totals.template Add<FloatFormat::kF16>(weights + key + i, kAttentionKeys, panels, i * kLanes);
    }
  }
  totals.Store(output + first_panel * kLanes, output_stride);
}

template <typename S, int kRows>
void AttendRows(const Attention& attention, int first_row) {
  constexpr int kMostPanels = S::kFloatVectors / kRows;
  const KeyRange* ranges = attention.ranges + first_row;
  KeyRange keys = {kAttentionKeys, 0};
  for (int row = 0; row < kRows; ++row) {
    if (ranges[row].first >= ranges[row].last) continue;
    if (ranges[row].first < keys.first) keys.first = ranges[row].first;
    if (ranges[row].last > keys.last) keys.last = ranges[row].last;
  }
  if (keys.first >= keys.last) keys = {0, 0};
  const KeyRange span = {keys.first / kLanes * kLanes, (keys.last + kLanes - 1) / kLanes * kLanes};

  alignas(kCacheLine) float scores[kRows * kAttentionKeys];
  // While the first rows read the keys, the values are fetched; then the next call's keys.
  const int last_page = first_row == 0 ? CeilDivide<S>(span.last, kPageKeys) : 0;
  PageFetcher<S> values(attention.values, span.first / kPageKeys, last_page, attention.head_dim);
  PageFetcher<S> next_keys(attention.next_keys, 0, first_row == 0 ? kAttentionKeys / kPageKeys : 0,
                           attention.head_dim);
  const float* queries = attention.queries + first_row * attention.head_dim;
  ForPanels<kMostPanels>(
      span.last / kLanes,
      [&](auto count, int panel) {
        ScoreTile<S, kRows, decltype(count)::value>(attention, queries, panel, scores, values);
      },
      span.first / kLanes);
  for (int row = 0; row < kRows; ++row) {
    attention.parts[first_row + row] = Softmax<S>(scores + row * kAttentionKeys, ranges[row], span);
  }
  const int value_panels = (attention.head_dim + kLanes - 1) / kLanes;
  const size_t stride = value_panels * kLanes;
  ForPanels<kMostPanels>(value_panels, [&](auto count, int panel) {
    ValueTile<S, kRows, decltype(count)::value>(
        attention, scores, span, panel, attention.output + first_row * stride, stride, next_keys);
  });
}

template <typename S>
void Attend(const Attention& attention) {
  ForRows<S::kFloatRows>(attention.rows, [&](auto count, int row) {
    AttendRows<S, decltype(count)::value>(attention, row);
  });
}

}  // namespace anelmd::cpu::simd
