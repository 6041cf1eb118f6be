#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "daemon/backend/coreml/runtime.h"
#include "daemon/base/token.h"

namespace anelmd::coreml {

// What the parts of a bundle are given for one pass over some tokens.
class CallInputs {
 public:
  // `tokens` start at `position`, and are padded to `width`, which must end within `context`.
  CallInputs(std::span<const TokenId> tokens, int width, int position, int context);

  // Those that a function declares. They point into this object and into `hidden`, which is the
  // last part's output. MODEL_UNSUPPORTED names an input that we cannot supply.
  absl::StatusOr<std::vector<Input>> For(const Signature& signature,
                                         std::span<const uint16_t> hidden);

 private:
  std::span<const uint16_t> UpdateMask();

  int real_tokens_;
  int width_;
  int context_;
  std::vector<int32_t> ids_, positions_;
  std::vector<uint16_t> causal_mask_, update_mask_;
};

}  // namespace anelmd::coreml
