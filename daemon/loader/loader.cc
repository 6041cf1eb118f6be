#include "daemon/loader/loader.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "daemon/base/out_of_memory.h"
#include "daemon/loader/residents.h"

namespace anelmd {
namespace {

// The weights serve every name, whatever limit the first to ask had.
std::shared_ptr<const Model> WithOwnContext(const std::shared_ptr<const Model>& model) {
  if (model->spec.context_length == model->own_context) return model;
  // The catalog finds a model's tokenizer for as long as the original lives.
  const auto both = std::make_shared<std::pair<Model, std::shared_ptr<const Model>>>(*model, model);
  both->first.spec.context_length = model->own_context;
  return {both, &both->first};
}

}  // namespace

Loader::Loader(const Settings& settings, Catalog& catalog, Devices& devices, SteadyClock now)
    : catalog_(catalog),
      devices_(devices),
      residents_(std::make_shared<Residents>(
          settings.models.keep_alive,
          Residents::Hooks{std::move(now), [this] { housekeeper_.Ring(); },
                           [this](const Resident& resident) { return PinnedByAlias(resident); }})),
      pressure_(devices.WatchMemory([this](MemoryPressure pressure) { Relieve(pressure); })) {}

Loader::~Loader() {
  pressure_ = nullptr;
  housekeeper_.Stop();
  residents_->Close();
  Tidy();  // cancels the loads
  {
    const absl::MutexLock lock(&mutex_);
    loads_.clear();
  }
  Tidy();  // frees what they made
}

absl::StatusOr<Placement> Loader::Load(const Caller& caller,
                                       const std::shared_ptr<const Model>& model,
                                       const ProgressCallback& progress,
                                       const Cancellation& cancellation, const Stay& stay) {
  return LoadCopy(caller, model, /*fallback=*/false, stay, progress, cancellation);
}

absl::StatusOr<Placement> Loader::LoadFallback(const Caller& caller,
                                               const std::shared_ptr<const Model>& model,
                                               const ProgressCallback& progress,
                                               const Cancellation& cancellation) {
  return LoadCopy(caller, model, /*fallback=*/true, {}, progress, cancellation);
}

absl::StatusOr<Placement> Loader::LoadCopy(const Caller& caller,
                                           const std::shared_ptr<const Model>& model, bool fallback,
                                           const Stay& stay, const ProgressCallback& progress,
                                           const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const Variant variant, devices_.VariantOf(*model, model->options));
  const CopyKey key{model->identity, variant, fallback};
  std::optional<Residents::Claim> claim = residents_->Join(key, *model, stay);
  if (!claim) {
    RETURN_IF_ERROR(catalog_.FetchWeights(caller, *model, progress, cancellation));
    RETURN_IF_ERROR(housekeeper_.Start());
    const std::shared_ptr<const Model> whole = WithOwnContext(model);
    bool added = false;
    claim = residents_->JoinOrAdd(key, whole, stay, catalog_.CurrentIdentity(model->name()), added);
    if (added) {
      const absl::Status started =
          CatchOutOfMemory([&] { return StartLoad(claim->resident, *whole); });
      if (!started.ok()) residents_->Finish(claim->resident, started);
    }
  }
  return residents_->Await(*claim, progress, cancellation);
}

// The resident keeps `model` alive until it is finished.
absl::Status Loader::StartLoad(const std::shared_ptr<Resident>& resident, const Model& model) {
  std::list<LoadThread> started(1);
  LoadThread& load = started.front();
  const absl::MutexLock lock(&mutex_);
  ASSIGN_OR_RETURN(load.thread, Thread::Start("anelm-load", [this, resident, &model, &load] {
                     Run(resident, model);
                     load.done = true;
                     housekeeper_.Ring();
                   }));
  loads_.splice(loads_.end(), started);
  return absl::OkStatus();
}

void Loader::Run(const std::shared_ptr<Resident>& resident, const Model& model) {
  const auto start = std::chrono::steady_clock::now();
  absl::StatusOr<Placement> result = CatchOutOfMemory([&] { return Place(*resident, model); });
  if (result.ok()) {
    const BackendInfo& info = result->backend->info();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    spdlog::info("loaded {} on {} in {:.2f} s: {} of {} weights, context {}", model.name(),
                 info.name, taken.count(), FormatBytes(info.weight_bytes), info.weights,
                 info.context);
    if (!resident->key.fallback && !result->fallback_reason.empty()) {
      spdlog::warn("{} stepped down: {}", model.name(), result->fallback_reason);
    }
  } else {
    result = WithContext(result.status(), fmt::format("cannot load {}", model.name()));
    spdlog::warn("{}", MessageOf(result.status()));
  }
  residents_->Finish(resident, std::move(result));
}

absl::StatusOr<Placement> Loader::Place(Resident& resident, const Model& model) {
  const Cancellation& abandon = resident.abandon;
  const auto report = [&](const Progress& progress) { residents_->Report(resident, progress); };
  const auto place = [&] {
    return resident.key.fallback ? devices_.PlaceFallback(model, report, abandon)
                                 : devices_.Place(model, report, abandon);
  };
  ASSIGN_OR_RETURN(const auto needs, devices_.MemoryNeeds(model, resident.key.fallback));
  RETURN_IF_ERROR(MakeRoom(resident, needs, /*unbooked_bytes=*/0));
  absl::StatusOr<Placement> result = place();
  // A self-test, or a load on the Neural Engine, may hold more than the books show.
  if (ReasonOf(result.status()) == Reason::kOutOfMemory) {
    const int64_t unbooked =
        devices_.Status().weights_used_bytes - residents_->booked_bytes(resident);
    if (unbooked <= 0) return result;
    RETURN_IF_ERROR(MakeRoom(resident, needs, unbooked));
    result = place();
  }
  // Idle models hand over their program slots by themselves, but not while they compile.
  if (result.ok() && result->crowded_out && !residents_->NeuralEngineIsBusy() &&
      residents_->Shed(&Resident::on_neural_engine, "to free Neural Engine programs")) {
    *result = {};
    RETURN_IF_ERROR(residents_->Settle(abandon));
    result = place();
  }
  return result;
}

absl::Status Loader::MakeRoom(Resident& resident, std::span<const int64_t> needs,
                              int64_t unbooked_bytes) {
  ASSIGN_OR_RETURN(const Turnstile::Turn turn, room_turns_.Enter(resident.abandon));
  const int64_t budget = devices_.Status().weights_budget_bytes;
  while (true) {
    ASSIGN_OR_RETURN(const bool admitted,
                     residents_->Admit(resident, needs, budget, unbooked_bytes));
    if (admitted) return absl::OkStatus();
    RETURN_IF_ERROR(residents_->Settle(resident.abandon));
  }
}

std::optional<Placement> Loader::IfLoaded(const Model& model) {
  const absl::StatusOr<Variant> variant = devices_.VariantOf(model, model.options);
  return variant.ok() ? residents_->Borrow({model.identity, *variant}) : std::nullopt;
}

absl::StatusOr<std::vector<std::string>> Loader::Unload(const std::optional<Target>& target,
                                                        const Cancellation& cancellation) {
  const std::string identity = target ? catalog_.CurrentIdentity(target->model) : "";
  if (!target) catalog_.open_models().Release([](const Model&) { return true; });
  auto names = residents_->Unload(
      [&](const Resident& resident) {
        return !target || resident.key.identity == identity ||
               resident.names.contains(target->model);
      },
      cancellation);
  if (names.ok()) devices_.ReleaseLeftovers();
  return names;
}

absl::Status Loader::UnloadIfIdle(std::string_view repo_id, const std::vector<std::string>& models,
                                  const Cancellation& cancellation) {
  const auto goes = [&](const Resident& resident) {
    const ModelLocation& location = resident.model->location;
    // A Mac's disk finds the same folder under any case.
    if (!absl::StartsWithIgnoreCase(resident.model->origin.ExactName(),
                                    fmt::format("{}@", repo_id))) {
      return false;
    }
    return std::ranges::any_of(models, [&](const std::string& model) {
      return !location.revision.empty() && model.starts_with(location.revision) &&
             (model == location.revision || location.folder.native().ends_with('/' + model));
    });
  };
  return residents_->UnloadIfIdle(goes, cancellation);
}

std::vector<LoadedModel> Loader::Loaded() const { return residents_->List(); }

bool Loader::Loading() const { return residents_->loading(); }

bool Loader::PinnedByAlias(const Resident& resident) const {
  const std::shared_ptr<const Aliases> aliases = catalog_.names().aliases().Last();
  return std::ranges::any_of(*aliases, [&](const auto& entry) {
    const Alias& alias = entry.second;
    if (!alias.pinned || !resident.IsMeantBy(alias.model)) return false;
    if (resident.model->bundle) return true;  // it has only one variant
    const absl::StatusOr<Variant> variant = devices_.VariantOf(*resident.model, alias.options);
    return variant.ok() && *variant == resident.key.variant;
  });
}

void Loader::Relieve(MemoryPressure pressure) {
  spdlog::debug("the machine is short of memory");
  devices_.DropIdleCaches();
  if (pressure != MemoryPressure::kCritical) return;
  residents_->Shed([](const Resident&) { return true; }, "as the machine is short of memory");
  catalog_.open_models().Release([](const Model&) { return true; });
}

std::optional<std::chrono::nanoseconds> Loader::Tidy() {
  {
    const absl::MutexLock lock(&mutex_);
    loads_.remove_if([](const LoadThread& load) { return load.done.load(); });
  }
  return residents_->Sweep([this](const std::string& identity) {
    catalog_.open_models().Release([&](const Model& model) { return model.identity == identity; });
  });
}

}  // namespace anelmd
