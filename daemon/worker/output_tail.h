#pragma once

#include <mutex>
#include <string>

#include "daemon/base/files.h"

namespace anelmd::worker {

// The end of what a process has printed. Thread-safe, and never waits for the process.
class OutputTail {
 public:
  explicit OutputTail(UniqueFd source);

  // Takes in what is waiting. False once there can be no more.
  bool Drain();

  // Forgets what has been printed so far.
  void Clear();

  // For the end of a message: "; it printed: ..." on one line of ASCII, or nothing.
  std::string Quote();

  [[nodiscard]] int fd() const { return source_.get(); }

 private:
  const UniqueFd source_;
  std::mutex mutex_;
  std::string text_;
};

}  // namespace anelmd::worker
