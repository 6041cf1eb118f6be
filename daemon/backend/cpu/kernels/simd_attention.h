#pragma once

#include "daemon/backend/cpu/kernels/simd_rows.h"

// Attention as two products with a softmax between. simd_tiles.h has the rules for `S`.
namespace anelmd::cpu::simd {

inline constexpr int kPanelsPerPage = kPageKeys / kLanes;

// scores[row][key] for some panels of keys. While it reads a page's keys it fetches that page's
// values, which have as many bytes.
template <typename S, int kRows, int kPanels>
void ScoreTile(const Attention& attention, const float* queries, int first_panel, float* scores) {
  const int head_dim = attention.head_dim;
  const uint16_t* panels[kPanels];
  ANELM_UNROLL for (int i = 0; i < kPanels; ++i) {
    const int panel = first_panel + i;
    panels[i] = attention.keys[panel / kPanelsPerPage] + panel % kPanelsPerPage * head_dim * kLanes;
  }
  const size_t to_values = sizeof(uint16_t) * kPageKeys * head_dim;
  Totals<S, kRows, kPanels> totals;
  for (int i = 0; i < head_dim; ++i) {
    ANELM_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
      Prefetch<S>(panels[panel] + i * kLanes, to_values);
    }
    totals.template Add<FloatFormat::kF16>(queries + i, head_dim, panels, i * kLanes);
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

// The weighted sum of `keys`' values, for some panels of dimensions. It fetches the next keys.
template <typename S, int kRows, int kPanels>
void ValueTile(const Attention& attention, const float* weights, KeyRange keys, int first_panel,
               float* output, size_t output_stride) {
  Totals<S, kRows, kPanels> totals;
  for (int key = keys.first; key < keys.last;) {
    const int page = key / kPageKeys;
    const uint16_t* panels[kPanels];
    ANELM_UNROLL for (int i = 0; i < kPanels; ++i) {
      panels[i] = attention.values[page] + (first_panel + i) * kPageKeys * kLanes;
    }
    const uint16_t* next = attention.next_keys[page];
    // Prefetching nothing would cost a walk of the page tables.
    if (next == nullptr) next = attention.keys[page];
    const int page_end = (page + 1) * kPageKeys;
    const int end = page_end < keys.last ? page_end : keys.last;
    for (size_t offset = key % kPageKeys * kLanes; key < end; ++key, offset += kLanes) {
      ANELM_UNROLL for (int i = 0; i < kPanels; ++i) {
        Prefetch<S>(next, sizeof(uint16_t) * ((first_panel + i) * kPageKeys * kLanes + offset));
      }
      totals.template Add<FloatFormat::kF16>(weights + key, kAttentionKeys, panels, offset);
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
  const float* queries = attention.queries + first_row * attention.head_dim;
  ForPanels<kMostPanels>(
      span.last / kLanes,
      [&](auto count, int panel) {
        ScoreTile<S, kRows, decltype(count)::value>(attention, queries, panel, scores);
      },
      span.first / kLanes);
  for (int row = 0; row < kRows; ++row) {
    attention.parts[first_row + row] = Softmax<S>(scores + row * kAttentionKeys, ranges[row], span);
  }
  const int value_panels = (attention.head_dim + kLanes - 1) / kLanes;
  const size_t stride = value_panels * kLanes;
  ForPanels<kMostPanels>(value_panels, [&](auto count, int panel) {
    ValueTile<S, kRows, decltype(count)::value>(attention, scores, keys, panel,
                                                attention.output + first_row * stride, stride);
  });
}

template <typename S>
void Attend(const Attention& attention) {
  ForRows<S::kFloatRows>(attention.rows, [&](auto count, int row) {
    AttendRows<S, decltype(count)::value>(attention, row);
  });
}

}  // namespace anelmd::cpu::simd
