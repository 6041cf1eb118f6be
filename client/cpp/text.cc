#include "client/cpp/text.h"

#include <fmt/core.h>

#include "anelm/error.h"

namespace anelm::internal {
namespace {

// The bytes of the character that starts `text`, or 0 if it is malformed (RFC 3629, section 4).
size_t CharacterBytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (text.size() < size) return 0;
  // The second byte's range rules out overlong forms, surrogates and all above U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < low || byte > high) return 0;
  }
  return size;
}

}  // namespace

std::string Utf8(std::string_view text, std::string_view what) {
  for (size_t at = 0; at < text.size();) {
    const size_t size = CharacterBytes(text.substr(at));
    if (size == 0) {
      throw Error(Code::kInvalidArgument, Reason::kInvalidRequest,
                  fmt::format("{} is not UTF-8 (byte 0x{:02X} at offset {}); convert it to UTF-8",
                              what, static_cast<unsigned char>(text[at]), at));
    }
    at += size;
  }
  return std::string(text);
}

}  // namespace anelm::internal
