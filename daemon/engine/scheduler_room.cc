// What the scheduler does when KV memory runs out.

#include <algorithm>
#include <tuple>

#include "daemon/backend/kv_ledger.h"
#include "daemon/engine/scheduler.h"

namespace anelmd {
namespace {

// A job that has lost its cache this often is the last to lose it again, whatever its priority.
constexpr int kMostTimesSetAside = 3;

}  // namespace

void Scheduler::Fail(const std::vector<Slot*>& stepping, const absl::Status& failure) {
  if (MustRetry(failure)) return;
  const std::string quota = SpentQuota(failure);
  std::vector<Slot*> concerned = stepping;
  std::erase_if(concerned,
                [&](const Slot* slot) { return !slot->job->context_->IsChargedTo(quota); });
  if (ReasonOf(failure) == Reason::kOutOfMemory) {
    const auto optional = [](const Slot* slot) { return slot->job->optional_; };
    if (std::ranges::any_of(concerned, optional)) {
      if (quota.empty() && caches_.EvictLeftover()) return;
      // The others may fit without them.
      std::erase_if(concerned, std::not_fn(optional));
    } else if (caches_.EvictChargedTo(quota) || hooks_.ask_for_room(quota) ||
               SetOneAside(concerned, quota) || caches_.EvictHolderOf(quota)) {
      return;
    }
  }
  for (Slot* slot : concerned) slot->outcome = failure;
}

bool Scheduler::GiveRoom(const std::string& quota) {
  if (caches_.EvictChargedTo(quota)) return true;
  for (Slot& slot : slots_) {
    const Context& context = *slot.job->context_;
    if (context.length() == 0 || !context.IsChargedTo(quota)) continue;
    if (!slot.job->optional_ && !slot.paused()) continue;
    SetAside(slot, quota);
    return true;
  }
  return false;
}

bool Scheduler::SetOneAside(const std::vector<Slot*>& stepping, const std::string& quota) {
  const auto app_of = [](const Slot& slot) {
    const std::vector<Quota>& quotas = slot.job->sponsor_.quotas;
    return quotas.size() < 2 ? std::string() : quotas[1].key;
  };
  std::vector<Slot*> contenders;
  std::map<std::string, int64_t> tokens_by_app;
  for (Slot& slot : slots_) {
    const Context& context = *slot.job->context_;
    if (!context.IsChargedTo(quota)) continue;
    if (context.length() == 0 && std::ranges::count(stepping, &slot) == 0) continue;
    contenders.push_back(&slot);
    tokens_by_app[app_of(slot)] += context.length();
  }
  if (contenders.size() < 2) return false;

  // The last of these is the newest.
  Slot& victim = **std::ranges::max_element(contenders, {}, [&](const Slot* slot) {
    return std::tuple(slot->job->optional_, slot->paused(),
                      slot->times_set_aside < kMostTimesSetAside, slot->job->sponsor_.priority,
                      tokens_by_app[app_of(*slot)], slot);
  });
  SetAside(victim, quota);
  return true;
}

void Scheduler::SetAside(Slot& slot, const std::string& quota) {
  slot.job->context_->Clear();
  slot.set_aside = quota;
  ++slot.times_set_aside;
  if (slot.job->optional_) slot.job->Cancel();
}

// Where no job within its quota is running, none will end and make room. It must then take its room
// from those that are paused.
void Scheduler::ResumeStranded(std::vector<Slot*>& runnable) {
  for (Slot& slot : slots_) {
    if (!slot.set_aside || slot.sits_out()) continue;
    const auto is_rival = [&](const Slot* other) {
      return other->job->context_->IsChargedTo(*slot.set_aside);
    };
    if (std::ranges::any_of(runnable, is_rival)) continue;
    slot.set_aside.reset();
    runnable.push_back(&slot);
  }
}

// One of each priority.
void Scheduler::ResumeOldest() {
  std::array<bool, 3> resumed{};
  for (Slot& slot : slots_) {
    if (!slot.set_aside || slot.paused()) continue;
    const auto priority = static_cast<size_t>(slot.job->sponsor_.priority);
    if (!std::exchange(resumed[priority], true)) slot.set_aside.reset();
  }
}

}  // namespace anelmd
