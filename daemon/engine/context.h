#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "daemon/backend/backend.h"

namespace anelmd {

// Caches share a prefix only within one scope.
struct CacheScope {
  uint32_t uid = 0;
  std::string name;

  auto operator<=>(const CacheScope&) const = default;
};

// A sequence's KV cache, with the tokens that it was computed from. It is only ever a cache: the
// engine may empty it between any two steps, and it does not keep its backend alive.
// Engine::NewContext() makes one, and only that engine's thread uses it, except as noted.
class Context {
 public:
  explicit Context(const std::shared_ptr<Backend>& backend, CacheScope scope = {})
      : backend_(backend), scope_(std::move(scope)) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { Clear(); }

  // These three may be called from any thread. Once the backend has gone, it holds nothing.
  [[nodiscard]] const std::weak_ptr<Backend>& backend() const { return backend_; }
  [[nodiscard]] const CacheScope& scope() const { return scope_; }
  [[nodiscard]] int length() const { return backend_.expired() ? 0 : length_.load(); }

  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] int CommonPrefix(std::span<const TokenId> tokens) const;

  // Drops what is not a prefix of `tokens`.
  void KeepPrefixOf(std::span<const TokenId> tokens);
  void Clear();

  // Its memory counts against these from now on.
  void ChargeTo(std::span<const Quota> quotas);
  // Whether it grows at the cost of the quota with this key, and whether it may hold memory that
  // is charged to it. The empty key is the whole budget's.
  [[nodiscard]] bool IsChargedTo(const std::string& key) const;
  [[nodiscard]] bool MayHoldMemoryOf(const std::string& key) const;

  // The rest need the backend to be alive.

  SequenceId sequence();

  // Records that `tokens` were appended to the sequence.
  void Appended(std::span<const TokenId> tokens);

  [[nodiscard]] bool MayShareWith(const Context& other) const;

  // Becomes a fork of the first `length` positions of `donor`, if that leaves it longer.
  void Adopt(Context& donor, int length);

 private:
  const std::weak_ptr<Backend> backend_;
  const CacheScope scope_;
  std::optional<SequenceId> sequence_;
  std::vector<TokenId> tokens_;
  std::atomic<int> length_ = 0;
  std::vector<Quota> quotas_;
  std::set<std::string> payers_;  // the keys of all who have paid for any of it
};

}  // namespace anelmd
