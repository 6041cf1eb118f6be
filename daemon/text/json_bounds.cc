#include "daemon/text/json_bounds.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace anelmd {

void JsonBounds::Take(std::string_view text) {
  for (const char byte : text) Step(byte);
}

bool JsonBounds::Step(char byte) {
  if (in_string_) {
    in_string_ = escaped_ || byte != '"';
    escaped_ = !escaped_ && byte == '\\';
    return true;
  }
  in_string_ = byte == '"';
  digits_ = byte >= '0' && byte <= '9' ? digits_ + 1 : 0;
  if (byte == '{' || byte == '[') return ++depth_ <= kMaxDepth;
  if (byte == '}' || byte == ']') --depth_;
  return digits_ <= kMaxDigits;
}

void JsonBounds::Narrow(std::span<uint32_t> mask, bool may_end) const {
  if (depth_ < kMaxDepth && digits_ < kMaxDigits) return;
  std::vector<uint32_t> kept(mask.size());
  bool any = may_end;
  for (size_t word = 0; word < mask.size(); ++word) {
    for (uint32_t rest = mask[word]; rest != 0; rest &= rest - 1) {
      const int bit = std::countr_zero(rest);
      JsonBounds after = *this;
      const auto fits = [&after](char byte) { return after.Step(byte); };
      if (!std::ranges::all_of(vocabulary_->entries()[32 * word + bit].bytes, fits)) continue;
      kept[word] |= 1U << bit;
      any = true;
    }
  }
  if (any) std::ranges::copy(kept, mask.begin());
}

}  // namespace anelmd
