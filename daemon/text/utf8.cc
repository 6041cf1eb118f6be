#include "daemon/text/utf8.h"

#include <cstdint>

namespace anelmd {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

// 0 if no character starts so.
size_t LengthOf(uint8_t lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2) return 0;
  if (lead < 0xE0) return 2;
  if (lead < 0xF0) return 3;
  return lead < 0xF5 ? 4 : 0;
}

// Whether `byte` may stand at `index` in the character that `lead` starts.
bool Continues(uint8_t lead, size_t index, uint8_t byte) {
  if (byte < 0x80 || byte > 0xBF) return false;
  if (index > 1) return true;
  switch (lead) {
    case 0xE0:
      return byte >= 0xA0;
    case 0xED:
      return byte < 0xA0;
    case 0xF0:
      return byte >= 0x90;
    case 0xF4:
      return byte < 0x90;
    default:
      return true;
  }
}

}  // namespace

bool IsValidUtf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = LengthOf(text[0]);
    if (length == 0 || length > text.size()) return false;
    for (size_t i = 1; i < length; ++i) {
      if (!Continues(text[0], i, text[i])) return false;
    }
    text.remove_prefix(length);
  }
  return true;
}

char32_t TakeCharacter(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = LengthOf(lead);
  char32_t character = length == 1 ? lead : lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) character = (character << 6) | (text[i] & 0x3F);
  text.remove_prefix(length);
  return character;
}

void AppendCharacter(char32_t character, std::string& out) {
  if (character < 0x80) {
    out += static_cast<char>(character);
    return;
  }
  const int trailing = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  out += static_cast<char>((0xFF80U >> trailing) | (character >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) {
    out += static_cast<char>(0x80 | ((character >> (6 * i)) & 0x3F));
  }
}

void Utf8Assembler::Push(std::string_view bytes, std::string& out) {
  for (const char byte : bytes) {
    if (!unfinished_.empty() && !Continues(unfinished_[0], unfinished_.size(), byte)) Finish(out);
    unfinished_ += byte;
    const size_t length = LengthOf(unfinished_[0]);
    if (length == 0) {
      Finish(out);
    } else if (length == unfinished_.size()) {
      out += unfinished_;
      unfinished_.clear();
    }
  }
}

void Utf8Assembler::Finish(std::string& out) {
  if (!unfinished_.empty()) out += kReplacement;
  unfinished_.clear();
}

}  // namespace anelmd
