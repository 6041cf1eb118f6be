#pragma once

#include <functional>

namespace anelmctl {

// Sends SIGINT, SIGTERM and SIGHUP to a thread that runs the newest SignalHandler, and ignores
// SIGPIPE. Call it once, before any other thread starts.
void WatchSignals();

// Ends the program at once: with status 130 for SIGINT, else as the signal itself would.
[[noreturn]] void ExitFor(int signal);

// Takes those signals while it lives. The action runs on an ordinary thread, so it may lock and
// block, and the destructor waits for it.
class SignalHandler {
 public:
  explicit SignalHandler(std::function<void(int signal)> action);
  SignalHandler(const SignalHandler&) = delete;
  SignalHandler& operator=(const SignalHandler&) = delete;
  ~SignalHandler();

 private:
  std::function<void(int)> previous_;
};

}  // namespace anelmctl
