#include "daemon/loader/residents.h"

#include <algorithm>

namespace anelmd {

void Residents::Changed() {
  changed_.SignalAll();
  if (!closed_) hooks_.sweep_soon();
}

std::shared_ptr<Resident> Residents::Find(const CopyKey& key) const {
  const auto found = std::ranges::find_if(
      table_, [&](const auto& resident) { return resident->serving() && resident->key == key; });
  return found == table_.end() ? nullptr : *found;
}

bool Residents::IsPinned(const Resident& resident) const {
  if (resident.outdated() || resident.unload_when_idle || resident.key.fallback) return false;
  return resident.stay.pin ? *resident.stay.pin : hooks_.pinned_by_alias(resident);
}

void Residents::NoteUse(Resident& resident, const ModelOptions& options) const {
  const auto asked = resident.stay.keep_alive ? resident.stay.keep_alive : options.keep_alive;
  resident.last_used = hooks_.now();
  // Names with different keep-alives share a copy, and the short one must not cut the long.
  resident.expires = std::max(
      resident.expires,
      resident.last_used + (asked ? *asked : DefaultKeepAlive(keep_alive_, resident.load_time)));
}

std::shared_ptr<const void> Residents::Lease(const std::shared_ptr<Resident>& resident,
                                             const std::optional<ModelOptions>& use) {
  struct Hold {
    Hold() = default;
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      if (books == nullptr) return;
      const absl::MutexLock lock(&books->mutex_);
      resident->leases.erase(serial);
      if (use && !books->closed_) books->NoteUse(*resident, *use);
      books->Changed();
    }

    std::shared_ptr<Residents> books;
    std::shared_ptr<Resident> resident;
    uint64_t serial = 0;
    std::optional<ModelOptions> use;
  };
  auto hold = std::make_shared<Hold>();
  hold->resident = resident;
  hold->serial = next_lease_++;
  hold->use = use;
  resident->leases.insert(hold->serial);
  hold->books = shared_from_this();  // last: were an allocation to fail, it would take our lock
  return hold;
}

Residents::Claim Residents::Enter(const std::shared_ptr<Resident>& resident, const Model& model,
                                  const Stay& stay) {
  resident->names.insert(model.name());
  if (stay.pin) resident->stay.pin = stay.pin;
  if (stay.keep_alive) {
    resident->stay.keep_alive = stay.keep_alive;
    resident->expires = {};
  }
  if (stay.pin || stay.keep_alive) resident->unload_when_idle = false;
  return {resident, Lease(resident, model.options)};
}

std::optional<Residents::Claim> Residents::Join(const CopyKey& key, const Model& model,
                                                const Stay& stay) {
  const absl::MutexLock lock(&mutex_);
  const std::shared_ptr<Resident> resident = Find(key);
  if (resident == nullptr) return std::nullopt;
  if (resident->idle() && resident->placement.crowded_out && !IsPinned(*resident) &&
      !AnyBusyOnNeuralEngine()) {
    Retire(*resident, "to try the Neural Engine again");
    return std::nullopt;
  }
  return Enter(resident, model, stay);
}

Residents::Claim Residents::JoinOrAdd(const CopyKey& key, const std::shared_ptr<const Model>& model,
                                      const Stay& stay, const std::string& current, bool& added) {
  const absl::MutexLock lock(&mutex_);
  if (const auto resident = Find(key)) return Enter(resident, *model, stay);
  const auto resident = std::make_shared<Resident>();
  resident->key = key;
  resident->model = model;
  if (key.identity != current) resident->old_names.insert(model->name());
  resident->load_began = hooks_.now();
  // What an admin asked of a name passes to its new files. Sessions may still use the old.
  for (const auto& old : table_) {
    if (key.identity != current || !old->serving() || old->key.identity == current ||
        !old->IsMeantBy(model->name())) {
      continue;
    }
    if (old->key.variant != key.variant || old->key.fallback != key.fallback) continue;
    old->old_names.insert(model->name());
    resident->stay = old->stay;
    if (old->outdated()) old->stay.pin.reset();
    Changed();
  }
  table_.push_back(resident);
  added = true;
  return Enter(resident, *model, stay);
}

void Residents::Report(Resident& resident, const Progress& progress) {
  const absl::MutexLock lock(&mutex_);
  resident.progress = progress;
  ++resident.updates;
  changed_.SignalAll();
}

void Residents::Finish(const std::shared_ptr<Resident>& resident,
                       absl::StatusOr<Placement> result) {
  std::shared_ptr<Backend> owner;
  if (result.ok()) {
    owner = std::move(result->backend);
    // Weak pointers keep a deleter alive, so it lets go of what it holds.
    result->backend = {owner.get(),
                       [books = shared_from_this(), resident = resident](Backend*) mutable {
                         const std::shared_ptr<Residents> self = std::move(books);
                         const std::shared_ptr<Resident> returned = std::move(resident);
                         const absl::MutexLock lock(&self->mutex_);
                         returned->lent = false;
                         self->Changed();
                       }};
  }
  const absl::MutexLock lock(&mutex_);
  const bool serves = result.ok() && resident->phase == Resident::Phase::kLoading;
  resident->phase = serves ? Resident::Phase::kReady : Resident::Phase::kRetired;
  resident->failure = result.status();
  resident->bytes = result.ok() ? result->charged_bytes : 0;
  if (result.ok()) {
    resident->placement = *std::move(result);
    resident->owner = std::move(owner);
    resident->lent = true;
    resident->load_time = hooks_.now() - resident->load_began;
    NoteUse(*resident, resident->model->options);
  }
  Changed();
}

absl::Status Residents::WaitUntil(const std::function<bool()>& done,
                                  const Cancellation& cancellation) {
  const OnCancel wake(cancellation, [this] {
    const absl::MutexLock lock(&mutex_);
    changed_.SignalAll();
  });
  const absl::MutexLock lock(&mutex_);
  while (!done()) {
    RETURN_IF_ERROR(cancellation.Check());
    changed_.Wait(&mutex_);
  }
  return absl::OkStatus();
}

absl::StatusOr<Placement> Residents::Await(const Claim& claim, const ProgressCallback& progress,
                                           const Cancellation& cancellation) {
  const Resident& resident = *claim.resident;
  for (uint64_t seen = 0;;) {
    RETURN_IF_ERROR(WaitUntil(
        [&] { return resident.phase != Resident::Phase::kLoading || resident.updates != seen; },
        cancellation));
    Progress latest;
    {
      const absl::MutexLock lock(&mutex_);
      if (resident.phase != Resident::Phase::kLoading) {
        RETURN_IF_ERROR(resident.failure);
        Placement placement = resident.placement;
        placement.lease = claim.lease;
        placement.retired = {claim.resident, &resident.abandon};
        return placement;
      }
      seen = resident.updates;
      latest = resident.progress;
    }
    RETURN_IF_ERROR(cancellation.Check());
    if (progress) progress(latest);
  }
}

std::optional<Placement> Residents::Borrow(const CopyKey& key) {
  const absl::MutexLock lock(&mutex_);
  const std::shared_ptr<Resident> resident = Find(key);
  if (resident == nullptr || resident->phase != Resident::Phase::kReady) return std::nullopt;
  Placement placement = resident->placement;
  placement.lease = Lease(resident, std::nullopt);
  placement.retired = {resident, &resident->abandon};
  return placement;
}

std::vector<LoadedModel> Residents::List() const {
  std::vector<LoadedModel> loaded;
  const absl::MutexLock lock(&mutex_);
  const auto ready = [&](const CopyKey& key, bool fallback) {
    const auto found = Find({key.identity, key.variant, fallback});
    return found != nullptr && found->phase == Resident::Phase::kReady ? found : nullptr;
  };
  for (const auto& resident : table_) {
    const CopyKey& key = resident->key;
    // The CPU's copy shows as a part of the first, unless it has outlived that.
    if (resident->phase != Resident::Phase::kReady || (key.fallback && ready(key, false))) continue;
    LoadedModel one{.model = resident->model,
                    .placement = resident->placement,
                    .pinned = IsPinned(*resident),
                    .busy = !resident->leases.empty(),
                    .variant = key.variant};
    auto expires = resident->expires;
    if (const auto second = key.fallback ? nullptr : ready(key, true)) {
      one.fallback_bytes = second->placement.backend->info().weight_bytes;
      one.busy = one.busy || !second->leases.empty();
      expires = std::max(expires, second->expires);
    }
    if (!one.pinned && !one.busy) one.expires_in = expires - hooks_.now();
    loaded.push_back(std::move(one));
  }
  return loaded;
}

bool Residents::loading() const {
  const absl::MutexLock lock(&mutex_);
  return std::ranges::any_of(
      table_, [](const auto& resident) { return resident->phase == Resident::Phase::kLoading; });
}

}  // namespace anelmd
