#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "daemon/engine/context.h"

namespace anelmd {

// One device's KV caches: which of them begins as a prompt does, and which to empty next.
// A context may change only between Acquire() and Release(). Not thread-safe.
class CachePool {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // A cache that has outlived its call is kept this long, and so many of them for each user.
  static constexpr std::chrono::minutes kLeftoverTime{10};
  static constexpr int kLeftoversPerUser = 64;

  void Acquire(Context& context);
  void Release(Context& context);

  // Call before a context is destroyed.
  void Forget(Context& context);

  // Takes an idle context that has no owner any more, for the sake of its prefixes. It replaces
  // the leftovers that it contains.
  void KeepLeftover(std::unique_ptr<Context> context, Time now);
  void DropOldLeftovers(Time now);
  [[nodiscard]] std::optional<Time> NextExpiry() const;

  // Gives an acquired context the longest prefix of `tokens` that it or another in its scope holds.
  void Reuse(Context& context, std::span<const TokenId> tokens);

  // Each empties the least recently used idle cache of its kind, and is false if there is none.
  bool EvictChargedTo(const std::string& quota);
  bool EvictHolderOf(const std::string& quota);
  bool EvictLeftover();

 private:
  // Sorted so, the cache that shares most with a prompt is next to where the prompt would be.
  struct Key {
    Context* context;
    std::span<const TokenId> tokens;

    bool operator<(const Key& other) const;
  };
  struct Leftover {
    std::unique_ptr<Context> context;
    Time expiry;
  };

  bool EvictFirst(const std::function<bool(const Context&)>& eligible);
  void Evict(Context& context);

  std::unordered_set<Context*> acquired_;
  // These three hold the same contexts: the idle ones that are not empty.
  std::set<Key> by_tokens_;
  std::list<Context*> by_use_;  // least recent first
  std::unordered_map<Context*, std::list<Context*>::iterator> idle_;
  std::list<Leftover> leftovers_;  // oldest first
};

}  // namespace anelmd
