#include "daemon/engine/cache_pool.h"

#include <algorithm>

namespace anelmd {

bool CachePool::Key::operator<(const Key& other) const {
  if (context->backend().owner_before(other.context->backend())) return true;
  if (other.context->backend().owner_before(context->backend())) return false;
  if (context->scope() != other.context->scope()) return context->scope() < other.context->scope();
  const auto [mine, theirs] = std::ranges::mismatch(tokens, other.tokens);
  if (mine != tokens.end()) return theirs != other.tokens.end() && *mine < *theirs;
  return theirs != other.tokens.end() || std::less()(context, other.context);
}

void CachePool::Acquire(Context& context) {
  Forget(context);
  acquired_.insert(&context);
}

void CachePool::Release(Context& context) {
  ANELM_CHECK(acquired_.erase(&context) == 1);
  if (context.tokens().empty()) return;
  by_tokens_.insert({&context, context.tokens()});
  idle_[&context] = by_use_.insert(by_use_.end(), &context);
}

void CachePool::Forget(Context& context) {
  const auto found = idle_.find(&context);
  if (found == idle_.end()) return;
  by_tokens_.erase({&context, context.tokens()});
  by_use_.erase(found->second);
  idle_.erase(found);
}

void CachePool::KeepLeftover(std::unique_ptr<Context> context, Time now) {
  if (!idle_.contains(context.get())) return;
  for (auto next = leftovers_.begin(); next != leftovers_.end();) {
    Context& older = *(next++)->context;
    const bool contained = older.MayShareWith(*context) &&
                           older.CommonPrefix(context->tokens()) == std::ssize(older.tokens());
    if (contained) Evict(older);
  }
  const auto same_user = [uid = context->scope().uid](const Leftover& leftover) {
    return leftover.context->scope().uid == uid;
  };
  if (std::ranges::count_if(leftovers_, same_user) >= kLeftoversPerUser) {
    Evict(*std::ranges::find_if(leftovers_, same_user)->context);
  }
  leftovers_.push_back({std::move(context), now + kLeftoverTime});
}

void CachePool::DropOldLeftovers(Time now) {
  while (!leftovers_.empty() && leftovers_.front().expiry <= now) EvictLeftover();
}

std::optional<CachePool::Time> CachePool::NextExpiry() const {
  if (leftovers_.empty()) return std::nullopt;
  return leftovers_.front().expiry;
}

void CachePool::Reuse(Context& context, std::span<const TokenId> tokens) {
  context.KeepPrefixOf(tokens);
  Context* donor = nullptr;
  int longest = context.length();
  const auto consider = [&](Context* other) {
    if (!context.MayShareWith(*other) || other->length() <= longest) return;
    if (const int common = other->CommonPrefix(tokens); common > longest) {
      longest = common;
      donor = other;
    }
  };
  const auto next = by_tokens_.lower_bound({&context, tokens});
  if (next != by_tokens_.end()) consider(next->context);
  if (next != by_tokens_.begin()) consider(std::prev(next)->context);
  for (Context* other : acquired_) consider(other);
  if (donor != nullptr) context.Adopt(*donor, longest);
}

bool CachePool::EvictChargedTo(const std::string& quota) {
  return EvictFirst([&](const Context& context) { return context.IsChargedTo(quota); });
}

bool CachePool::EvictHolderOf(const std::string& quota) {
  return EvictFirst([&](const Context& context) { return context.MayHoldMemoryOf(quota); });
}

bool CachePool::EvictLeftover() {
  if (leftovers_.empty()) return false;
  Evict(*leftovers_.front().context);
  return true;
}

bool CachePool::EvictFirst(const std::function<bool(const Context&)>& eligible) {
  const auto found =
      std::ranges::find_if(by_use_, [&](const Context* context) { return eligible(*context); });
  if (found == by_use_.end()) return false;
  Evict(**found);
  return true;
}

void CachePool::Evict(Context& context) {
  Forget(context);
  context.Clear();
  leftovers_.remove_if(
      [gone = &context](const Leftover& one) { return one.context.get() == gone; });
}

}  // namespace anelmd
