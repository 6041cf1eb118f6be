#include <spdlog/spdlog.h>

#include <algorithm>

#include "daemon/loader/residents.h"
#include "daemon/platform/heap.h"

namespace anelmd {

void Residents::Retire(Resident& resident, std::string_view why) {
  if (resident.phase == Resident::Phase::kLoading) {
    resident.phase = Resident::Phase::kAbandoned;
  } else {
    resident.phase = Resident::Phase::kRetired;
  }
  resident.reason_to_go = why;
  Changed();
}

bool Residents::AnyBusyOnNeuralEngine() const {
  return std::ranges::any_of(table_, [](const auto& resident) {
    return resident->on_neural_engine() && !resident->leases.empty();
  });
}

bool Residents::NeuralEngineIsBusy() const {
  const absl::MutexLock lock(&mutex_);
  return AnyBusyOnNeuralEngine();
}

absl::StatusOr<std::vector<std::string>> Residents::Unload(const Test& chosen,
                                                           const Cancellation& cancellation) {
  Table leaving;
  std::set<std::string> names;
  uint64_t first_later_lease = 0;
  {
    const absl::MutexLock lock(&mutex_);
    first_later_lease = next_lease_;
    for (const auto& resident : table_) {
      if (!chosen(*resident)) continue;
      leaving.push_back(resident);
      if (!resident->serving()) continue;
      names.insert(resident->model->name());
      resident->unload_when_idle = true;
      resident->stay = {};
      if (resident->leases.empty()) Retire(*resident, "on request");
    }
  }
  // A steady flow of requests would keep us waiting for ever. One that came after this call would
  // only have loaded the model again, so that is as good as done.
  const auto settled = [&](const std::shared_ptr<Resident>& resident) {
    if (!resident->serving()) return resident->phase == Resident::Phase::kGone;
    return !resident->unload_when_idle ||
           (!resident->leases.empty() && *resident->leases.begin() >= first_later_lease);
  };
  RETURN_IF_ERROR(WaitUntil([&] { return std::ranges::all_of(leaving, settled); }, cancellation));
  return std::vector<std::string>(names.begin(), names.end());
}

absl::Status Residents::UnloadIfIdle(const Test& chosen, const Cancellation& cancellation) {
  {
    const absl::MutexLock lock(&mutex_);
    for (const auto& resident : table_) {
      if (!resident->serving() || resident->leases.empty() || !chosen(*resident)) continue;
      return Error(Reason::kModelInUse,
                   "requests are using {}; let them finish, or end them with `anelmctl cancel`",
                   resident->model->name());
    }
    for (const auto& resident : table_) {
      if (resident->serving() && chosen(*resident)) Retire(*resident, "to remove it");
    }
  }
  return Settle(cancellation);
}

int64_t Residents::booked_bytes(const Resident& load) const {
  const absl::MutexLock lock(&mutex_);
  int64_t bytes = 0;
  for (const auto& resident : table_) bytes += resident.get() == &load ? 0 : resident->bytes;
  return bytes;
}

absl::StatusOr<bool> Residents::Admit(Resident& load, std::span<const int64_t> needs,
                                      int64_t budget_bytes, int64_t unbooked_bytes) {
  if (needs.empty()) return true;
  const absl::MutexLock lock(&mutex_);
  load.bytes = 0;
  Table idle;
  int64_t held = unbooked_bytes;
  int64_t leaving = 0;
  for (const auto& resident : table_) {
    if (resident->idle() && !IsPinned(*resident)) {
      idle.push_back(resident);
    } else {
      (resident->phase == Resident::Phase::kRetired ? leaving : held) += resident->bytes;
    }
  }
  std::ranges::sort(idle, {}, [](const auto& resident) { return resident->last_used; });
  std::vector<int64_t> sizes;
  sizes.reserve(idle.size());
  int64_t room = budget_bytes - held;
  for (const auto& resident : idle) {
    sizes.push_back(resident->bytes);
    room -= resident->bytes;
  }

  if (const auto count = CountToUnload(needs, room, sizes)) {
    for (const auto& resident : std::span(idle).first(*count)) Retire(*resident, "to make room");
    if (*count > 0) return false;
    const int64_t need = *std::ranges::find_if(needs, [&](int64_t one) { return one <= room; });
    if (need > room - leaving) return false;
    load.bytes = need;
    return true;
  }
  const int64_t least = std::ranges::min(needs);
  if (least > budget_bytes) {
    return Error(Reason::kOutOfMemory,
                 "it needs {} of memory, but the budget for all models is {}; use a smaller model "
                 "or narrower weights, or raise models.memory",
                 FormatBytes(least), FormatBytes(budget_bytes));
  }
  return Error(Reason::kOutOfMemory,
               "it needs {} of memory, but models that are pinned or in use leave {} of the budget "
               "of {}; try again later, unload one, or raise models.memory",
               FormatBytes(least), FormatBytes(std::max<int64_t>(budget_bytes - held, 0)),
               FormatBytes(budget_bytes));
}

bool Residents::Shed(const Test& chosen, std::string_view why) {
  bool any = false;
  const absl::MutexLock lock(&mutex_);
  for (const auto& resident : table_) {
    if (!resident->idle() || IsPinned(*resident) || !chosen(*resident)) continue;
    Retire(*resident, why);
    any = true;
  }
  return any;
}

absl::Status Residents::Settle(const Cancellation& cancellation) {
  Table leaving;
  {
    const absl::MutexLock lock(&mutex_);
    std::ranges::copy_if(table_, std::back_inserter(leaving), [](const auto& resident) {
      return resident->phase == Resident::Phase::kRetired;
    });
  }
  const auto gone = [](const auto& resident) { return resident->phase == Resident::Phase::kGone; };
  return WaitUntil([&] { return std::ranges::all_of(leaving, gone); }, cancellation);
}

std::optional<std::chrono::nanoseconds> Residents::Sweep(
    const std::function<void(const std::string&)>& on_freed) {
  std::optional<std::chrono::nanoseconds> next;
  Table all;
  {
    const absl::MutexLock lock(&mutex_);
    all = table_;
    const auto now = hooks_.now();
    for (const auto& resident : table_) {
      if (!resident->serving() || !resident->leases.empty()) continue;
      if (resident->unload_when_idle) Retire(*resident, "on request");
      if (!resident->idle() || IsPinned(*resident)) continue;
      const std::chrono::nanoseconds left = resident->expires - now;
      if (left.count() <= 0) {
        Retire(*resident, "as it was idle");
      } else {
        next = std::min(left, next.value_or(left));
      }
    }
  }

  for (const auto& resident : all) {
    absl::ReleasableMutexLock lock(&mutex_);
    const Resident::Phase phase = resident->phase;
    std::shared_ptr<Backend> ours;
    if (phase == Resident::Phase::kRetired) ours = std::move(resident->placement.backend);
    lock.Release();
    ours = nullptr;  // the last copy takes the lock
    if (phase == Resident::Phase::kAbandoned || phase == Resident::Phase::kRetired) {
      resident->abandon.Cancel();
    }
    if (phase == Resident::Phase::kRetired) Free(resident, on_freed);
  }
  return next;
}

void Residents::Free(const std::shared_ptr<Resident>& resident,
                     const std::function<void(const std::string&)>& on_freed) {
  std::shared_ptr<Backend> backend;
  std::shared_ptr<const Model> model;
  std::string_view why;
  {
    const absl::MutexLock lock(&mutex_);
    if (resident->lent) return;
    backend = std::move(resident->owner);
    model = std::move(resident->model);
    why = resident->reason_to_go;
  }
  if (backend != nullptr) {
    backend = nullptr;
    if (!why.empty()) spdlog::info("unloaded {} {}", model->name(), why);
    on_freed(resident->key.identity);
  }
  model = nullptr;
  ReturnFreedMemory();
  const absl::MutexLock lock(&mutex_);
  resident->phase = Resident::Phase::kGone;
  std::erase(table_, resident);
  changed_.SignalAll();
}

void Residents::Close() {
  const absl::MutexLock lock(&mutex_);
  closed_ = true;
  for (const auto& resident : table_) {
    if (resident->serving()) Retire(*resident, "");
  }
}

}  // namespace anelmd
