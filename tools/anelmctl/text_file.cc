#include "tools/anelmctl/text_file.h"

#include <fmt/core.h>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"

namespace anelmctl {
namespace {

void AppendUtf8(char32_t code, std::string& text) {
  constexpr unsigned char kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
  int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads[more] | code >> (6 * more));
  while (more-- > 0) text += static_cast<char>(0x80 | (code >> (6 * more) & 0x3F));
}

// `bytes` start with their BOM.
std::string FromUtf16(std::string_view bytes, std::string_view name) {
  const size_t high_byte = bytes[0] == '\xFF' ? 1 : 0;
  size_t at = 2;
  const auto damaged = [&] {
    return BadInput(fmt::format("{} is damaged UTF-16 near byte {}; save it again", name, at));
  };
  const auto next_unit = [&]() -> char32_t {
    if (at + 2 > bytes.size()) throw damaged();
    const auto high = static_cast<unsigned char>(bytes[at + high_byte]);
    const auto low = static_cast<unsigned char>(bytes[at + 1 - high_byte]);
    at += 2;
    return high << 8 | low;
  };
  std::string text;
  while (at < bytes.size()) {
    char32_t code = next_unit();
    if (code >= 0xD800 && code < 0xE000) {
      const char32_t second = next_unit();
      if (code >= 0xDC00 || second < 0xDC00 || second >= 0xE000) throw damaged();
      code = 0x10000 + ((code - 0xD800) << 10) + (second - 0xDC00);
    }
    AppendUtf8(code, text);
  }
  return text;
}

std::string WithNewlines(std::string_view text) {
  std::string plain;
  char previous = 0;
  for (const char c : text) {
    if (c != '\n' || previous != '\r') plain += c == '\r' ? '\n' : c;
    previous = c;
  }
  return plain;
}

}  // namespace

bool IsUtf16(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

std::string ToUtf8(std::string_view bytes, std::string_view name) {
  return IsUtf16(bytes) ? FromUtf16(bytes, name) : std::string(WithoutBom(bytes));
}

std::string DecodeText(std::string_view bytes, std::string_view name) {
  std::string text = WithNewlines(ToUtf8(bytes, name));
  if (text.find('\0') != std::string::npos) {
    throw BadInput(fmt::format("{} holds NUL bytes; save it as plain text in UTF-8", name));
  }
  return text;
}

}  // namespace anelmctl
