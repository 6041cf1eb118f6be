#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace anelmd {

// How far a wait has come.
struct Progress {
  enum class Stage : uint8_t {
    kDownloading,    // counts bytes
    kLoading,        // counts bytes
    kReadingPrompt,  // counts tokens
    kCompiling,      // counts programs
    kChecking,       // counts checks
  };
  Stage stage = Stage::kDownloading;
  int64_t done = 0;
  int64_t total = 0;  // 0 when unknown
  std::string item;   // the file in hand, or the cause of a pause, if any

  friend bool operator==(const Progress&, const Progress&) = default;
};

// Called on the working thread, so it must return promptly.
using ProgressCallback = std::function<void(const Progress&)>;

}  // namespace anelmd
