#include "daemon/loader/bundle_device.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <string>
#include <utility>

#include "daemon/backend/coreml/bundle_backend.h"
#include "daemon/hub/identity.h"
#include "daemon/loader/ane_check.h"
#include "daemon/loader/bundle_self_test.h"
#include "daemon/loader/bundle_support.h"

namespace anelmd {
namespace {

constexpr int kLaunchTries = 3;

}  // namespace

// One bundle's memory and folder, which are set aside while this lives.
struct BundleDevice::Lodging {
  worker::BundlePlan plan;
  std::shared_ptr<const ProgramRoot> root;
  int64_t bytes = 0;
  std::shared_ptr<std::atomic<int>> crashes = std::make_shared<std::atomic<int>>(0);
};

BundleDevice::BundleDevice(const Settings& settings, const Environment& environment,
                           Turnstile& compiler, WeightMemory& memory, KvLedger& ledger)
    : options_{.library = environment.Get(kCoreMlVariable).value_or(""),
               .run_timeout = settings.ane.timeout},
      simulated_(OpenCoreMl(environment).value().stand_in()),
      scrubber_(ScrubberFor(settings, environment, options_.library)),
      store_(settings.state_dir / "ane", settings.ane.disk_bytes),
      compiler_(compiler),
      memory_(memory),
      ledger_(ledger) {}

absl::StatusOr<std::shared_ptr<const BundleDevice::Lodging>> BundleDevice::Reserve(
    const Model& model) {
  const auto lodging = std::make_shared<Lodging>();
  ASSIGN_OR_RETURN(lodging->bytes, MemoryOfBundle(model.location.folder, *model.bundle));
  {
    const WeightMemory::Turn memory(memory_);
    if (lodging->bytes > memory.left()) {
      return Error(Reason::kOutOfMemory,
                   "it needs {} of memory, and {} is left; unload another model, or raise "
                   "models.memory",
                   FormatBytes(lodging->bytes), FormatBytes(std::max<int64_t>(memory.left(), 0)));
    }
    memory.Charge(lodging, lodging->bytes);
  }
  // The folder's path stays the same, so the system finds what it has compiled from there.
  ASSIGN_OR_RETURN(lodging->root, store_.Open("bundle\n" + model.identity, lodging->bytes));
  lodging->plan = {.worker = options_,
                   .folder = model.location.folder,
                   .meta = *model.bundle,
                   .scratch = lodging->root->path(),
                   .text = MakeCheckTexts(model.spec, model.tokenizer.get()).front(),
                   .least_vocabulary = model.spec.vocab_size};
  lodging->plan.worker.on_crash = [crashes = lodging->crashes] { ++*crashes; };
  return lodging;
}

absl::StatusOr<worker::LoadedBundle> BundleDevice::Load(const Lodging& lodging,
                                                        const ProgressCallback& progress,
                                                        const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const Turnstile::Turn turn, compiler_.Enter(cancellation));
  auto bundle = worker::LoadBundle(lodging.plan, progress, cancellation);
  // The fault may lie in our copy of a part.
  if (!bundle.ok() && !cancellation.cancelled()) lodging.root->Discard();
  return bundle;
}

absl::StatusOr<coreml::CheckedRunner> BundleDevice::Launch(const Lodging& lodging,
                                                           const ProgressCallback& progress,
                                                           const Cancellation& cancellation) {
  const auto launch = [&]() -> absl::StatusOr<coreml::CheckedRunner> {
    ASSIGN_OR_RETURN(worker::LoadedBundle bundle, Load(lodging, progress, cancellation));
    if (progress) progress({.stage = Progress::Stage::kChecking, .total = 1});
    return worker::CheckBundle(lodging.plan, std::move(bundle), cancellation);
  };
  // One crash tells nothing of the bundle, and a check that it cut short would blame a sound part.
  for (int tries = 1;; ++tries) {
    const int crashes = *lodging.crashes;
    absl::StatusOr<coreml::CheckedRunner> runner = launch();
    if (*lodging.crashes == crashes || tries == kLaunchTries || cancellation.cancelled()) {
      return runner;
    }
  }
}

absl::StatusOr<Placement> BundleDevice::Place(const Model& model, const ProgressCallback& progress,
                                              const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const Lodging> lodging, Reserve(model));
  ASSIGN_OR_RETURN(coreml::CheckedRunner first, Launch(*lodging, progress, cancellation));
  const coreml::Geometry geometry = first.runner->geometry();
  // Through this the backend holds the lodging.
  const auto relaunch = [this, lodging, identity = model.identity, location = model.location](
                            const ProgressCallback& report,
                            const Cancellation& stop) -> absl::StatusOr<coreml::CheckedRunner> {
    if (IdentityOf(location) == identity) return Launch(*lodging, report, stop);
    return Error(
        Reason::kModelNotFound,
        "the files in {} have changed or gone since it was loaded; put them back, or start "
        "a new conversation",
        location.folder.string());
  };
  BundleMeta meta = *model.bundle;
  meta.vocab_size = static_cast<int>(geometry.vocabulary);
  BackendInfo info{.weights = meta.weights,
                   .weight_bytes = lodging->bytes,
                   .context = model.spec.context_length,
                   .greedy_only = meta.argmax,
                   .warnings = DefectsOf(meta, static_cast<int>(geometry.layers))};
  Placement placement{.simulated = simulated_, .charged_bytes = lodging->bytes};
  ASSIGN_OR_RETURN(placement.backend,
                   coreml::MakeBundleBackend(std::move(info), std::move(first), relaunch, ledger_));
  for (const std::string& warning : placement.backend->info().warnings) {
    spdlog::warn("{}: {}", model.name(), warning);
  }
  return placement;
}

absl::StatusOr<SelfTestReport> BundleDevice::SelfTest(const Model& model,
                                                      const ProgressCallback& progress,
                                                      const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const Lodging> lodging, Reserve(model));
  BundleTestSetting setting{.plan = lodging->plan,
                            .model = model,
                            .compiler = compiler_,
                            .scrubber = scrubber_,
                            .simulated = simulated_};
  setting.scrubber.paths.push_back(model.location.folder.string());
  return RunBundleSelfTest(setting, Load(*lodging, progress, cancellation), progress, cancellation);
}

}  // namespace anelmd
