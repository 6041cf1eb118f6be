#pragma once

#include <termios.h>

#include <chrono>
#include <mutex>
#include <string_view>

#include "tools/anelmctl/signals.h"

namespace anelmctl {

// The whole terminal, for a display that is redrawn. It gives the terminal back as it found it:
// when destroyed, when a signal ends the program, and during a Ctrl-Z.
class Screen {
 public:
  // Whether standard output is a terminal that can be drawn on.
  static bool Available();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  [[nodiscard]] static int lines();

  // Replaces what is shown. Whatever does not fit is cut off.
  void Draw(std::string_view text);

  // Waits for `span` to pass. False as soon as the user asks to leave.
  bool Pause(std::chrono::milliseconds span);

 private:
  void Take();
  void GiveBack();
  void Suspend();

  std::mutex mutex_;  // keeps a signal's last words after all drawing, and guards what follows
  bool taken_ = false;
  bool has_keyboard_ = false;
  termios usual_{};
  const SignalHandler handler_;  // last, since it uses the others
};

}  // namespace anelmctl
