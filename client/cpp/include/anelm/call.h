#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace anelm {

namespace internal {
class CancelState;
}  // namespace internal

// What a call is waiting for.
enum class Stage {
  kUnknown = 0,        // newer than this SDK
  kDownloading = 1,    // counts bytes
  kLoading = 2,        // counts bytes
  kReadingPrompt = 3,  // counts tokens
  kCompiling = 4,      // counts programs; may also come in the middle of a reply
  kChecking = 5,       // counts checks
};

struct Progress {
  Stage stage = Stage::kUnknown;
  int64_t done = 0;
  int64_t total = 0;  // 0 when unknown
  std::string item;   // the file in hand, or the cause of a pause, if any
};

// Cancels the calls that were given it, from any thread but not from a signal handler. Copies
// share one state. Once cancelled it stays so, and later calls fail at once.
class CancelToken {
 public:
  CancelToken();
  // No move, so that no token is ever empty.
  CancelToken(const CancelToken&) = default;
  CancelToken& operator=(const CancelToken&) = default;

  void Cancel() const;
  [[nodiscard]] bool cancelled() const;

 private:
  friend class internal::CancelState;
  std::shared_ptr<internal::CancelState> state_;
};

// The last argument of every call.
struct CallOptions {
  // For the whole call, to the end of its stream. Default: the client's.
  std::optional<std::chrono::milliseconds> timeout = {};
  std::optional<CancelToken> cancel = {};
  // For replies, pulls, loads and self-tests. Runs on the waiting thread, which gets what it
  // throws.
  std::function<void(const Progress&)> on_progress = {};
};

}  // namespace anelm
