#include "daemon/loader/open_models.h"

#include <algorithm>

namespace anelmd {

// Each method declares what may hold a Model's last pointer before it locks, since freeing a
// tokenizer takes a while.

std::shared_ptr<const Model> OpenModels::Find(const Test& test) {
  std::vector<std::shared_ptr<const Model>> alive;
  const absl::MutexLock lock(&mutex_);
  alive.reserve(all_.size());
  for (auto known = all_.rbegin(); known != all_.rend(); ++known) {
    alive.push_back(known->lock());
    if (alive.back() != nullptr && test(*alive.back())) return alive.back();
  }
  return nullptr;
}

void OpenModels::Keep(const std::shared_ptr<const Model>& model) {
  constexpr size_t kMaxLingering = 3;
  Lingering oldest;
  const absl::MutexLock lock(&mutex_);
  std::erase_if(all_, [](const auto& known) { return known.expired(); });
  const auto is_it = [&](const auto& known) {
    return !known.owner_before(model) && !model.owner_before(known);
  };
  if (std::ranges::none_of(all_, is_it)) all_.push_back(model);

  if (!housekeeper_.Start().ok()) return;  // nothing would ever expire
  if (recent_.empty()) housekeeper_.Ring();
  std::erase_if(recent_, [&](const Lingering& other) { return other.model == model; });
  recent_.push_back({model, Clock::now() + linger_});
  if (recent_.size() > kMaxLingering) {
    oldest = std::move(recent_.front());
    recent_.pop_front();
  }
}

void OpenModels::Release(const Test& test) {
  std::deque<Lingering> before;
  const absl::MutexLock lock(&mutex_);
  before = recent_;
  std::erase_if(recent_, [&](const Lingering& one) { return test(*one.model); });
  housekeeper_.Ring();
}

std::optional<std::chrono::nanoseconds> OpenModels::Expire() {
  std::deque<Lingering> before;
  const absl::MutexLock lock(&mutex_);
  before = recent_;
  const Clock::time_point now = Clock::now();
  std::erase_if(recent_, [&](const Lingering& one) { return one.until <= now; });
  if (recent_.empty()) return std::nullopt;
  return recent_.front().until - now;
}

}  // namespace anelmd
