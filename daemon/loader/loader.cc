#include "daemon/loader/loader.h"

#include <spdlog/spdlog.h>

#include <chrono>

#include "daemon/base/out_of_memory.h"

namespace anelmd {

Loader::~Loader() {
  stopping_.Cancel();
  std::map<Key, std::shared_ptr<Entry>> entries;
  const absl::MutexLock lock(&mutex_);
  entries.swap(entries_);
}

absl::StatusOr<Placement> Loader::Load(const Caller& caller,
                                       const std::shared_ptr<const Model>& model,
                                       const ProgressCallback& progress,
                                       const Cancellation& cancellation) {
  return LoadCopy(caller, model, Copy::kFirst, progress, cancellation);
}

absl::StatusOr<Placement> Loader::LoadFallback(const Caller& caller,
                                               const std::shared_ptr<const Model>& model,
                                               const ProgressCallback& progress,
                                               const Cancellation& cancellation) {
  return LoadCopy(caller, model, Copy::kFallback, progress, cancellation);
}

absl::StatusOr<Placement> Loader::LoadCopy(const Caller& caller,
                                           const std::shared_ptr<const Model>& model, Copy copy,
                                           const ProgressCallback& progress,
                                           const Cancellation& cancellation) {
  std::shared_ptr<Entry> entry;
  {
    const absl::MutexLock lock(&mutex_);
    entry = Find(*model, copy);
    if (entry != nullptr) entry->last_asked = std::chrono::steady_clock::now();
  }
  if (entry == nullptr) {
    RETURN_IF_ERROR(catalog_.FetchWeights(caller, *model, progress, cancellation));
    ASSIGN_OR_RETURN(entry, FindOrStart(model, copy));
  }
  return Await(*entry, progress, cancellation);
}

std::shared_ptr<Loader::Entry> Loader::Find(const Model& model, Copy copy) const {
  const auto found = entries_.find({model.identity, copy});
  if (found == entries_.end()) return nullptr;
  const auto& result = found->second->result;
  return result && !result->ok() ? nullptr : found->second;
}

absl::StatusOr<std::shared_ptr<Loader::Entry>> Loader::FindOrStart(
    const std::shared_ptr<const Model>& model, Copy copy) {
  std::vector<std::shared_ptr<Entry>> outdated;  // freed outside the lock
  const absl::MutexLock lock(&mutex_);
  if (auto entry = Find(*model, copy)) return entry;

  // Failures go, and so does what this name meant before its files changed. Sessions that use
  // that keep it alive.
  std::erase_if(entries_, [&](const auto& item) {
    const Entry& old = *item.second;
    const bool replaced = copy == Copy::kFirst && old.model->name() == model->name();
    const bool gone = old.result && (!old.result->ok() || replaced);
    if (gone) outdated.push_back(item.second);
    return gone;
  });
  auto entry = std::make_shared<Entry>();
  entry->model = model;
  entry->copy = copy;
  entry->last_asked = std::chrono::steady_clock::now();
  ASSIGN_OR_RETURN(entry->thread,
                   Thread::Start("anelm-load", [this, own = entry.get()] { Run(*own); }));
  entries_[{model->identity, copy}] = entry;
  return entry;
}

void Loader::Run(Entry& entry) {
  const Model& model = *entry.model;
  const auto start = std::chrono::steady_clock::now();
  const auto report = [&](const Progress& progress) {
    const absl::MutexLock lock(&mutex_);
    entry.progress = progress;
    ++entry.updates;
    changed_.SignalAll();
  };
  const auto place = [&] {
    return entry.copy == Copy::kFirst ? devices_.Place(model, report, stopping_)
                                      : devices_.PlaceFallback(model, report, stopping_);
  };
  absl::StatusOr<Placement> result = CatchOutOfMemory(place);
  while (ReasonOf(result.status()) == Reason::kOutOfMemory && UnloadIdleModel()) {
    result = CatchOutOfMemory(place);
  }
  if (result.ok()) {
    const BackendInfo& info = result->backend->info();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    spdlog::info("loaded {} on {} in {:.2f} s: {} of {} weights, context {}", model.name(),
                 info.name, taken.count(), FormatBytes(info.weight_bytes), info.weights,
                 info.context);
    if (entry.copy == Copy::kFirst && !result->fallback_reason.empty()) {
      spdlog::warn("{} stepped down: {}", model.name(), result->fallback_reason);
    }
  } else {
    result = WithContext(result.status(), fmt::format("cannot load {}", model.name()));
    spdlog::warn("{}", MessageOf(result.status()));
  }
  const absl::MutexLock lock(&mutex_);
  entry.result = std::move(result);
  changed_.SignalAll();
}

// Takes the one that was asked for longest ago. False if all are in use.
bool Loader::UnloadIdleModel() {
  std::shared_ptr<Entry> oldest;  // freed outside the lock
  const absl::MutexLock lock(&mutex_);
  for (const auto& [key, entry] : entries_) {
    const bool idle = entry.use_count() == 1 && entry->result && entry->result->ok() &&
                      (*entry->result)->backend.use_count() == 1;
    if (idle && (oldest == nullptr || entry->last_asked < oldest->last_asked)) oldest = entry;
  }
  if (oldest == nullptr) return false;
  spdlog::info("unloading {} to make room", oldest->model->name());
  entries_.erase({oldest->model->identity, oldest->copy});
  return true;
}

absl::StatusOr<Placement> Loader::Await(const Entry& entry, const ProgressCallback& progress,
                                        const Cancellation& cancellation) {
  const OnCancel wake(cancellation, [this] {
    const absl::MutexLock lock(&mutex_);
    changed_.SignalAll();
  });
  for (uint64_t seen = 0;;) {
    Progress latest;
    {
      const absl::MutexLock lock(&mutex_);
      while (!entry.result && entry.updates == seen && !cancellation.cancelled()) {
        changed_.Wait(&mutex_);
      }
      if (entry.result) return *entry.result;
      RETURN_IF_ERROR(cancellation.Check());
      seen = entry.updates;
      latest = entry.progress;
    }
    if (progress) progress(latest);
  }
}

std::optional<Placement> Loader::IfLoaded(const Model& model) {
  const absl::MutexLock lock(&mutex_);
  const auto entry = Find(model, Copy::kFirst);
  if (entry == nullptr || !entry->result) return std::nullopt;
  return **entry->result;
}

std::vector<LoadedModel> Loader::Loaded() const {
  std::vector<LoadedModel> loaded;
  const absl::MutexLock lock(&mutex_);
  for (const auto& [key, entry] : entries_) {
    if (!entry->result || !entry->result->ok()) continue;
    const Placement& placement = **entry->result;
    if (entry->copy == Copy::kFirst) {
      loaded.push_back({entry->model, placement});
    } else if (!loaded.empty() && loaded.back().model->identity == key.first) {
      loaded.back().fallback_bytes = placement.backend->info().weight_bytes;
    }
  }
  return loaded;
}

}  // namespace anelmd
