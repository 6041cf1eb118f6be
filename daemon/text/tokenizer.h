#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/model/description.h"
#include "daemon/text/bridge/bridge.h"
#include "daemon/text/grammar.h"
#include "daemon/text/vocabulary.h"

namespace anelmd {

// Text to token ids and back, as transformers does it. Immutable and thread-safe.
class Tokenizer {
 public:
  // `architecture` is the model's, as in ModelSpec: transformers goes by it too when it picks a
  // tokenizer class. Fails with MODEL_CORRUPT or MODEL_UNSUPPORTED.
  static absl::StatusOr<std::shared_ptr<const Tokenizer>> Create(
      const TokenizerData& data, std::string_view architecture = {});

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

  // Encodes a rendered chat, which brings its own BOS. Each placeholder in it is encoded as its
  // original, but is no part of an added token, and no merges give one of the sorted `guarded`.
  [[nodiscard]] absl::StatusOr<std::vector<TokenId>> EncodeMasked(
      std::string_view text, std::span<const AnelmMask> masks,
      std::span<const uint32_t> guarded) const;

  [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }
  [[nodiscard]] const GrammarCompiler& grammars() const { return grammars_; }

  // What the model's files put before and after a whole text. Only embedding uses the second.
  [[nodiscard]] std::span<const TokenId> start_tokens() const { return start_tokens_; }
  [[nodiscard]] std::span<const TokenId> closing_tokens() const { return closing_tokens_; }

 private:
  using Handle = std::unique_ptr<AnelmTokenizer, void (*)(AnelmTokenizer*)>;

  Tokenizer(Handle handle, Vocabulary vocabulary, std::vector<TokenId> start_tokens,
            std::vector<TokenId> closing_tokens);

  [[nodiscard]] absl::StatusOr<std::vector<TokenId>> Run(const AnelmEncodeRequest& request) const;

  Handle handle_;
  Vocabulary vocabulary_;
  std::vector<TokenId> start_tokens_, closing_tokens_;
  GrammarCompiler grammars_{vocabulary_};
};

}  // namespace anelmd
