#pragma once

#include <span>
#include <string>

#include "daemon/base/token.h"
#include "daemon/text/tokenizer.h"
#include "daemon/text/utf8.h"

namespace anelmd {

// Decodes a reply token by token, in constant time for each. Special tokens give no text,
// nor do ids outside the vocabulary. Not thread-safe. The tokenizer must outlive it.
class StreamDecoder {
 public:
  // `before` is the raw text that the tokens continue, so that the first keeps its leading
  // space and may finish a character. Leave it empty for a reply that stands alone.
  StreamDecoder(const Tokenizer& tokenizer, std::span<const TokenId> before);

  // The text that `token` completes: valid UTF-8, and empty while a character is unfinished.
  std::string Push(TokenId token);

  // What is still held back, with U+FFFD for an unfinished character.
  std::string Finish();

 private:
  const Vocabulary* vocabulary_;
  Utf8Assembler assembler_;
  bool at_start_ = true;
};

}  // namespace anelmd
