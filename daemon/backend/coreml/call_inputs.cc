#include "daemon/backend/coreml/call_inputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

namespace anelmd::coreml {
namespace {

constexpr uint16_t kHalfOne = 0x3C00;
constexpr uint16_t kHalfMinusInfinity = 0xFC00;

Shape Squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// Gives the input the declared shape that differs from its own at most in axes of size 1.
bool Conform(const Feature& feature, Input& input) {
  if (feature.type != input.type) return false;
  const auto declared = std::ranges::find(feature.shapes, Squeezed(input.shape), Squeezed);
  if (declared == feature.shapes.end()) return feature.shapes.empty();
  input.shape = *declared;
  return true;
}

}  // namespace

CallInputs::CallInputs(std::span<const TokenId> tokens, int width, int position, int context)
    : real_tokens_(static_cast<int>(tokens.size())),
      width_(width),
      context_(context),
      ids_(tokens.begin(), tokens.end()),
      positions_(width),
      causal_mask_(static_cast<size_t>(width) * context, kHalfMinusInfinity) {
  ANELM_CHECK(real_tokens_ <= width && position >= 0 && position + width <= context);
  ids_.resize(width);
  std::iota(positions_.begin(), positions_.end(), position);
  // The mask is added to the scores. Padding sees its past too: a wholly masked row would give NaN,
  // which no later mask could hide.
  for (int row = 0; row < width; ++row) {
    std::fill_n(causal_mask_.begin() + row * context, position + row + 1, 0);
  }
}

std::span<const uint16_t> CallInputs::UpdateMask() {
  update_mask_.resize(causal_mask_.size());
  for (int i = 0; i < real_tokens_; ++i) update_mask_[positions_[i] * width_ + i] = kHalfOne;
  return update_mask_;
}

absl::StatusOr<std::vector<Input>> CallInputs::For(const Signature& signature,
                                                   std::span<const uint16_t> hidden) {
  std::vector<Input> inputs;
  for (const Feature& feature : signature.inputs) {
    const std::string& name = feature.name;
    std::optional<Input> input;
    const auto offer = [&](Type type, Shape shape, auto values) {
      input = Input{name.c_str(), type, std::move(shape), std::as_bytes(values)};
    };
    if (name == "input_ids") {
      offer(Type::kInt32, {1, width_}, std::span(ids_));
    } else if (name == "hidden_states" && !hidden.empty() && hidden.size() % width_ == 0) {
      offer(Type::kFloat16, {1, width_, std::ssize(hidden) / width_}, hidden);
    } else if (name == "position_ids") {
      offer(Type::kInt32, {width_}, std::span(positions_));
    } else if (name == "current_pos") {
      offer(Type::kInt32, {1}, std::span(positions_).first(1));
    } else if (name == "causal_mask") {
      offer(Type::kFloat16, {1, 1, width_, context_}, std::span(causal_mask_));
    } else if (name == "update_mask") {
      offer(Type::kFloat16, {1, 1, context_, width_}, UpdateMask());
    } else if (feature.optional) {
      continue;
    } else {
      return Error(Reason::kModelUnsupported, "it takes '{}', which anelm cannot supply", name);
    }
    if (!Conform(feature, *input)) {
      return Error(Reason::kModelUnsupported, "it does not take '{}' as {} [{}]", name,
                   input->type == Type::kInt32 ? "int32" : "float16",
                   fmt::join(input->shape, ", "));
    }
    inputs.push_back(*std::move(input));
  }
  return inputs;
}

}  // namespace anelmd::coreml
