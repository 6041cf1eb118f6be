#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/model/description.h"

namespace anelmd {

// Text to token ids and back, as transformers does it. Immutable and thread-safe.
class Tokenizer {
 public:
  static absl::StatusOr<std::shared_ptr<const Tokenizer>> Create(const TokenizerData& data);

  // Encodes raw text, in which a control token's spelling is that token. With `start`, the text
  // begins a sequence and gets the BOS that the model expects, unless it spells one already.
  // Without, it continues one, and gets neither a BOS nor a leading space.
  // INVALID_REQUEST if `text` is not UTF-8.
  [[nodiscard]] absl::StatusOr<std::vector<TokenId>> Encode(std::string_view text,
                                                            bool start) const;

  // Always valid UTF-8. INVALID_REQUEST for an id outside the vocabulary.
  [[nodiscard]] absl::StatusOr<std::string> Decode(std::span<const TokenId> tokens,
                                                   bool keep_special) const;

  // One more than the largest id.
  [[nodiscard]] int size() const;

  // The single token with this spelling, such as "</think>".
  [[nodiscard]] std::optional<TokenId> Find(std::string_view spelling) const;
};

}  // namespace anelmd
