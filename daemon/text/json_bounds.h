#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "daemon/text/vocabulary.h"

namespace anelmd {

// Follows JSON as it is written, and keeps a model from nesting it, or from adding digits to a
// number, for ever. A small one does both, and no schema keyword can forbid them.
class JsonBounds {
 public:
  static constexpr int kMaxDepth = 20;
  static constexpr int kMaxDigits = 40;  // in a row; any 128-bit integer has fewer

  // The vocabulary must outlive it.
  explicit JsonBounds(const Vocabulary& vocabulary) : vocabulary_(&vocabulary) {}

  void Take(std::string_view text);
  void Take(TokenId token) { Take(vocabulary_->entries().at(token).bytes); }

  // Clears the bits of the tokens that would go on past a bound that has been reached. If the text
  // may not end and no other token is left, the schema demands one, and the mask stays as it is.
  void Narrow(std::span<uint32_t> mask, bool may_end) const;

 private:
  // False if the byte goes past a bound.
  bool Step(char byte);

  const Vocabulary* vocabulary_;
  int depth_ = 0;
  int digits_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace anelmd
