#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>

#include "anelm/call.h"
#include "anelm/error.h"

namespace anelmctl {

// Returns 0 or an errno value.
int WriteAll(int fd, std::string_view bytes);

// All that anelmctl prints. Unbuffered. A terminal gets only harmless text; a pipe or a file gets
// the exact bytes, and no progress or colour. For the main thread, except Abandon().
class Console {
 public:
  // `daemon` is how to start anelmd from a shell.
  Console(bool json, std::string daemon);

  // Whether results and errors go to standard output as JSON.
  [[nodiscard]] bool json() const { return json_; }

  // Standard output. Throws OutputClosed once its reader has gone, as CheckReader() does.
  void Print(std::string_view text);
  void PrintLine(std::string_view text) { Print(std::string(text) + '\n'); }
  static void CheckReader();

  // Standard error: a piece of a model's thought, and whole lines for the user.
  void Think(std::string_view text);
  void Note(std::string_view lines);

  // Standard error, leaving the line open for an answer.
  void Ask(std::string_view question);

  // Says why something failed, also as JSON if that was asked for.
  void Report(std::string_view reason, std::string_view message);
  void Report(const anelm::Error& error);

  // Whatever is printed next erases the progress line.
  void Show(const anelm::Progress& progress);
  anelm::CallOptions WithProgress();

  // Leaves a terminal's cursor at the start of an empty line.
  void Settle();

  // The last words before a signal ends the program. Takes no lock, so any thread may call it.
  void Abandon() const;

 private:
  using Clock = std::chrono::steady_clock;

  void EraseProgress();
  void EndThought();
  void EndOutputLine();
  void WriteError(std::string_view text, bool dim) const;

  const bool json_;
  const std::string daemon_;
  const bool out_is_terminal_;
  const bool error_is_terminal_;
  const bool one_destination_;  // both streams reach the same terminal or file
  const bool can_draw_;
  const bool can_dim_;

  std::atomic<bool> progress_shown_ = false;
  bool output_line_open_ = false;
  bool thought_open_ = false;
  anelm::Stage stage_ = anelm::Stage::kUnknown;
  std::deque<std::pair<Clock::time_point, int64_t>> recent_;  // what was drawn, for the rate
};

}  // namespace anelmctl
