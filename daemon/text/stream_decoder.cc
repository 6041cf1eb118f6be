#include "daemon/text/stream_decoder.h"

namespace anelmd {

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer, std::span<const TokenId> before)
    : vocabulary_(&tokenizer.vocabulary()) {
  // An unfinished character has three bytes at most, so it starts in the last three tokens
  // that give any.
  size_t first = before.size();
  for (int giving = 0; first > 0 && giving < 3;) {
    if (vocabulary_->GivesText(before[--first])) ++giving;
  }
  for (const TokenId token : before.subspan(first)) Push(token);
}

std::string StreamDecoder::Push(TokenId token) {
  std::string text;
  if (vocabulary_->GivesText(token)) vocabulary_->Append(token, at_start_, assembler_, text);
  return text;
}

std::string StreamDecoder::Finish() {
  std::string text;
  assembler_.Finish(text);
  return text;
}

}  // namespace anelmd
