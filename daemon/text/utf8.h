#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace anelmd {

// False also for overlong forms, surrogates and code points above U+10FFFF.
bool IsValidUtf8(std::string_view text);

inline constexpr std::string_view kBlanks = " \t\r\n";

inline bool IsBlank(std::string_view text) {
  return text.find_first_not_of(kBlanks) == std::string_view::npos;
}

// Removes the first character of `text`, which is valid and not empty, and returns it.
char32_t TakeCharacter(std::string_view& text);

void AppendCharacter(char32_t character, std::string& out);

// Makes valid UTF-8 of bytes that come in pieces. Each longest start of a character that goes
// wrong becomes one U+FFFD, as Unicode recommends. Holds back three bytes at most.
class Utf8Assembler {
 public:
  void Push(std::string_view bytes, std::string& out);
  void Finish(std::string& out);

 private:
  std::string unfinished_;
};

}  // namespace anelmd
