#include "daemon/backend/ane/compiler/host.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "daemon/backend/ane/compiler/conventions.h"
#include "daemon/base/half.h"

namespace anelmd::ane {
namespace {

constexpr uint16_t kHalfOne = 0x3C00;

// Pairs that turn less than this many radians per position have their key bias taken off.
constexpr float kSlowFrequency = 1.0F / 2048;

// Logits this close to the largest, relative to it, may be out of order; so many are redone.
constexpr float kTieMargin = 3e-3F;
constexpr size_t kMaxTies = 8;

int SlotOf(const StepRow& row, int position, Shape shape) {
  ANELM_CHECK(position >= 0 && position < std::ssize(row.slots));
  const int slot = row.slots[position];
  ANELM_CHECK(slot >= 0 && slot < shape.slots);
  return slot;
}

void FillMask(Form form, Shape shape, std::span<const StepRow> rows, int window,
              std::span<uint16_t> out) {
  const size_t columns = out.size() / shape.rows;
  const uint16_t visible = FloatToHalf(MaskValue(form, true));
  std::ranges::fill(out, FloatToHalf(MaskValue(form, false)));

  std::vector<int> column_of_slot(shape.slots);
  std::iota(column_of_slot.begin(), column_of_slot.end(), 0);
  if (form == Form::kLean) {
    // This step's keys come after the arena's. An idle row sees only its own.
    for (int i = 0; i < shape.rows; ++i) {
      if (i < std::ssize(rows)) {
        column_of_slot[SlotOf(rows[i], rows[i].position, shape)] = shape.slots + i;
      } else {
        out[i * columns + shape.slots + i] = visible;
      }
    }
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    const int last = rows[i].position;
    for (int p = window == 0 ? 0 : std::max(0, last + 1 - window); p <= last; ++p) {
      out[i * columns + column_of_slot[SlotOf(rows[i], p, shape)]] = visible;
    }
  }
}

void FillPlacement(Shape shape, std::span<const StepRow> rows, std::span<uint16_t> out) {
  std::ranges::fill(out, 0);
  const size_t per_head = static_cast<size_t>(shape.slots) * shape.rows;
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t slot = SlotOf(rows[i], rows[i].position, shape);
    for (size_t at = slot * shape.rows + i; at < out.size(); at += per_head) out[at] = kHalfOne;
  }
}

}  // namespace

Host::Host(ModelSpec spec, const ModelWeights& weights, std::vector<float> final_gain,
           float residual_scale)
    : spec_(std::move(spec)),
      embedding_(weights.embedding),
      head_(weights.head.value_or(weights.embedding)),
      final_gain_(std::move(final_gain)),
      residual_scale_(residual_scale) {}

absl::Status Host::Fill(Form form, Shape shape, std::span<const StepRow> rows, const Port& port,
                        std::span<uint16_t> out) const {
  ANELM_CHECK(std::ssize(rows) <= shape.rows && std::ssize(out) == port.elements());
  switch (port.role) {
    case Role::kHiddenIn:
      return FillEmbeddings(rows, out);
    case Role::kCos:
    case Role::kSin:
    case Role::kBiasCos:
      FillRotations(rows, port.role, out);
      break;
    case Role::kMask:
      FillMask(form, shape, rows, port.window, out);
      break;
    case Role::kPlacement:
      FillPlacement(shape, rows, out);
      break;
    default:
      ANELM_CHECK(port.role == Role::kKeep);
      std::ranges::fill(out, kHalfOne);
      for (const StepRow& row : rows) out[SlotOf(row, row.position, shape)] = 0;
  }
  return absl::OkStatus();
}

absl::Status Host::FillEmbeddings(std::span<const StepRow> rows, std::span<uint16_t> out) const {
  std::vector<float> embedding(spec_.hidden_size);
  auto next = out.begin();
  for (const StepRow& row : rows) {
    RETURN_IF_ERROR(embedding_.ReadRows(row.token, embedding));
    for (const float value : embedding) *next++ = FloatToHalf(value * residual_scale_);
  }
  std::fill(next, out.end(), 0);
  return absl::OkStatus();
}

void Host::FillRotations(std::span<const StepRow> rows, Role role, std::span<uint16_t> out) const {
  std::ranges::fill(out, 0);
  const size_t pairs = spec_.head_dim / 2;
  for (size_t i = 0; i < rows.size(); ++i) {
    for (size_t pair = 0; pair < pairs; ++pair) {
      const float frequency = spec_.rope.inverse_frequencies[pair];
      const float angle = static_cast<float>(rows[i].position) * frequency;
      float value = role == Role::kSin ? std::sin(angle) : std::cos(angle);
      if (role == Role::kBiasCos && frequency < kSlowFrequency) value -= 1;
      const size_t at = 2 * pairs * i + pair;
      out[at] = out[at + pairs] = FloatToHalf(value * spec_.rope.attention_factor);
    }
  }
}

bool Host::FinalState(std::span<const uint16_t> hidden, std::span<float> state,
                      std::span<uint16_t> head_row) const {
  const size_t width = final_gain_.size();
  ANELM_CHECK(hidden.size() == width && state.size() == width && head_row.size() == width);
  double squares = 0;
  for (size_t i = 0; i < width; ++i) {
    state[i] = HalfToFloat(hidden[i]) / residual_scale_;
    squares += double{state[i]} * state[i];
  }
  const auto rms =
      static_cast<float>(std::sqrt(squares / static_cast<double>(width) + spec_.norm_epsilon));
  bool sound = true;
  for (size_t i = 0; i < width; ++i) {
    state[i] = state[i] / rms * final_gain_[i];
    head_row[i] = FloatToHalf(state[i]);
    sound = sound && std::abs(state[i]) <= kMaxHalf;  // false for NaN
  }
  if (!sound) {
    std::ranges::fill(state, 0.0F);
    std::ranges::fill(head_row, 0);
  }
  return sound;
}

absl::Status Host::RefineLogits(std::span<const float> state, std::span<float> logits) const {
  ANELM_CHECK(std::ssize(state) == spec_.hidden_size && std::ssize(logits) == spec_.vocab_size);
  const float largest = std::ranges::max(logits);
  const float threshold = largest - kTieMargin * std::abs(largest);
  std::vector<TokenId> ties;
  for (TokenId token = 0; token < spec_.vocab_size; ++token) {
    if (logits[token] >= threshold) ties.push_back(token);
  }
  if (ties.size() < 2) return absl::OkStatus();
  std::ranges::sort(ties, {}, [&](TokenId token) { return std::pair(-logits[token], token); });
  ties.resize(std::min(ties.size(), kMaxTies));

  std::vector<float> weights(state.size());
  for (const TokenId token : ties) {
    RETURN_IF_ERROR(head_.ReadRows(token, weights));
    logits[token] =
        static_cast<float>(std::inner_product(state.begin(), state.end(), weights.begin(), 0.0));
  }
  return absl::OkStatus();
}

bool KvIsSound(std::span<const uint16_t> values) {
  // Magnitudes order as their bits do, with infinity and NaN last.
  const uint16_t limit = FloatToHalf(kKvLimit);
  return std::ranges::all_of(values, [&](uint16_t bits) { return (bits & 0x7FFF) < limit; });
}

}  // namespace anelmd::ane
