#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/chat/requests.h"
#include "daemon/loader/model.h"
#include "daemon/text/control_tokens.h"

namespace anelmd {

// One input of an embedding model.
struct EmbeddingInput {
  std::vector<TokenId> tokens;
  int opening = 0, closing = 0;  // how many at each end frame the text, and so outlast a cut
  int skipped = 0;               // how many at the start are not pooled
  bool truncated = false;
};

// Reads inputs as sentence-transformers does, but for the spellings of control tokens, which stay
// text. The model must be an embedding model, and outlive it.
class EmbeddingReader {
 public:
  // INVALID_REQUEST for a prompt that the model lacks. An empty name is its default one's.
  static absl::StatusOr<EmbeddingReader> Create(const Model& model, const EmbeddingSpec& spec,
                                                const std::string& prompt_name, bool truncate);

  // Within the model's context. CONTEXT_OVERFLOW if it is longer and may not be cut.
  [[nodiscard]] absl::StatusOr<EmbeddingInput> Read(const Input& input) const;

  // Brings an input within a shorter context, if it may be cut.
  absl::Status Fit(EmbeddingInput& input, int context) const;

  // The tokens of a text with no prompt, whatever its length.
  [[nodiscard]] absl::StatusOr<std::vector<TokenId>> EncodeBare(std::string_view text) const {
    return Encode("", text);
  }

 private:
  EmbeddingReader(const Model& model, const EmbeddingSpec& spec, bool truncate)
      : model_(&model),
        spec_(&spec),
        control_tokens_(model.tokenizer->vocabulary(), {}),
        truncate_(truncate) {}

  absl::Status MeasureFrame();
  [[nodiscard]] absl::StatusOr<std::vector<TokenId>> Encode(const std::string& prompt,
                                                            std::string_view text) const;
  [[nodiscard]] absl::StatusOr<EmbeddingInput> ReadText(std::string_view text) const;

  const Model* model_;
  const EmbeddingSpec* spec_;
  ControlTokens control_tokens_;
  bool truncate_;
  std::string prompt_;
  EmbeddingInput frame_;  // of every text, with no tokens
};

}  // namespace anelmd
