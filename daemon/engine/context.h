#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daemon/backend/backend.h"

namespace anelmd {

// A sequence's KV cache, with the tokens that it was computed from. It is only ever a cache: the
// engine may empty it between any two steps. Engine::NewContext() makes one, and only that
// engine's thread uses it, except as noted.
class Context {
 public:
  explicit Context(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // These two may be called from any thread.
  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] int length() const { return length_; }

  SequenceId sequence();

  // Drops what is not a prefix of `tokens`.
  void KeepPrefixOf(std::span<const TokenId> tokens);
  void Clear() { KeepPrefixOf({}); }

  // Records that step number `step` appended `tokens` to the sequence.
  void Appended(std::span<const TokenId> tokens, uint64_t step);

  [[nodiscard]] uint64_t last_step() const { return last_step_; }

 private:
  const std::shared_ptr<Backend> backend_;
  std::optional<SequenceId> sequence_;
  std::vector<TokenId> tokens_;
  std::atomic<int> length_ = 0;
  uint64_t last_step_ = 0;
};

}  // namespace anelmd
