#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace anelmctl {

// Lines from standard input: edited on a terminal, with history and bracketed paste, and
// otherwise as they come. Prompts and echo go to standard error.
class LineReader {
 public:
  enum class Outcome : uint8_t { kLine, kInterrupted, kEnd };

  LineReader();
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  ~LineReader();

  // Whether a person types the input.
  [[nodiscard]] bool interactive() const { return interactive_; }

  // Gives the line without its ending. A pasted one may hold newlines.
  Outcome Read(const char* prompt, std::string& line);

  // Ends the read in progress, or else the next one, with kInterrupted. From any thread.
  void Interrupt();

 private:
  class Editor;

  // Empty at the end of the input, and when interrupted.
  std::optional<char> NextByte();
  bool ReadPlain(const char* prompt, std::string& line);

  const bool interactive_;
  std::array<int, 2> wake_{-1, -1};  // a pipe, from Interrupt() to NextByte()
  bool interrupted_ = false;
  bool at_start_ = true;
  std::string buffer_;
  size_t consumed_ = 0;
  std::unique_ptr<Editor> editor_;
};

}  // namespace anelmctl
