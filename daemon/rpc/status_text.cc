#include "daemon/rpc/status_text.h"

#include <bit>
#include <cstdint>

namespace anelmd {
namespace {

bool IsContinuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

// The length of the character that `text` starts with, or 0 if it starts with none.
size_t CharacterLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7F >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!IsContinuation(byte)) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr uint32_t kLeastCode[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= kLeastCode[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

std::string SendableText(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    valid += length == 0 ? "\xEF\xBF\xBD" : text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return valid;
}

std::string SendableStatusText(std::string_view text) {
  std::string valid = SendableText(text);
  if (valid.size() <= kMaxStatusTextBytes) return valid;

  constexpr std::string_view kGap = " [...] ";
  constexpr size_t kKept = (kMaxStatusTextBytes - kGap.size()) / 2;
  size_t cut_start = kKept;
  size_t cut_end = valid.size() - kKept;
  while (IsContinuation(valid[cut_start])) --cut_start;
  while (IsContinuation(valid[cut_end])) ++cut_end;
  return valid.replace(cut_start, cut_end - cut_start, kGap);
}

}  // namespace anelmd
