#include "daemon/loader/neural_engine.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "daemon/base/version.h"
#include "daemon/loader/ane_forms.h"
#include "daemon/loader/ane_sizing.h"
#include "daemon/loader/background.h"
#include "daemon/loader/self_test.h"
#include "daemon/platform/neural_engine.h"

namespace anelmd {
namespace {

using ane::Form;

std::optional<ane::WeightFormat> FormatOf(WeightsChoice choice) {
  if (choice == WeightsChoice::kFp16) return ane::WeightFormat::kFp16;
  if (choice == WeightsChoice::kInt8) return ane::WeightFormat::kInt8;
  if (choice == WeightsChoice::kInt4) return ane::WeightFormat::kInt4;
  return std::nullopt;
}

int64_t BytesOf(const ane::Footprint& footprint) {
  return footprint.weight_bytes + footprint.arena_bytes;
}

// What is kept free for the CPU's copy, which long conversations need.
int64_t CpuReserve(const ModelSpec& spec, const Variant& variant) {
  if (variant.backend != BackendChoice::kAuto) return 0;
  return CpuCopyBytes(spec, /*int8=*/variant.weights != WeightsChoice::kFp16);
}

Placement Describe(const ChosenForm& chosen, const AneModel& model, bool simulated) {
  Placement placement{.backend = chosen.backend,
                      .fallback_reason = chosen.failures,
                      .form = std::string(ane::FormName(chosen.form)),
                      .simulated = simulated};
  const std::array<int64_t, 3> bytes = model.compiler.BytesByFormat();
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] == 0) continue;
    placement.bytes_by_format.emplace_back(ane::FormatName(static_cast<ane::WeightFormat>(i)),
                                           bytes[i]);
  }
  return placement;
}

}  // namespace

// What one model may take, in whichever form. Its memory is set aside while this lives.
struct NeuralEngine::Share {
  Ladders ladders;
  int64_t bytes = 0;
  bool room_for_both = false;
};

NeuralEngine::NeuralEngine(const Settings& settings, const Environment& environment,
                           const std::filesystem::path& library, CpuDevice& cpu,
                           WeightMemory& memory, KvLedger& ledger)
    : form_(settings.ane_form),
      format_(FormatOf(settings.weights)),
      scrubber_(ScrubberFor(settings, environment, library)),
      cpu_(cpu),
      memory_(memory),
      ledger_(ledger),
      store_(settings.state_dir / "ane", settings.ane.disk_bytes),
      workers_({.library = library,
                .run_timeout = settings.ane.timeout,
                .first_run_timeout = 4 * settings.ane.timeout,
                .compile_pause = settings.ane.compile_pause}) {}

std::shared_ptr<ane::Device> NeuralEngine::device() const {
  const absl::MutexLock lock(&mutex_);
  return device_;
}

absl::StatusOr<std::shared_ptr<ane::Device>> NeuralEngine::Start() {
  if (auto started = device()) return started;
  ASSIGN_OR_RETURN(auto started, workers_.Start());
  const ane::DeviceInfo info = started->info();
  spdlog::info("started the Neural Engine's worker on {}{}", info.chip,
               info.simulated ? ", a simulator and no hardware" : "");
  const absl::MutexLock lock(&mutex_);
  return device_ = std::move(started);
}

std::vector<Form> NeuralEngine::AllowedForms() const {
  if (form_ == FormChoice::kAuto) return {Form::kLean, Form::kConservative};
  return {form_ == FormChoice::kLean ? Form::kLean : Form::kConservative};
}

absl::StatusOr<ane::Compiler> NeuralEngine::Size(const ModelSpec& spec,
                                                 const Variant& variant) const {
  const auto started = device();
  const ane::Chip chip = ane::ChipFromBrand(started ? started->info().chip : ChipName());
  return ane::Compiler::WithoutWeights(spec, chip,
                                       FormatOf(variant.weights).value_or(ane::AutoFormat(chip)));
}

std::optional<int64_t> NeuralEngine::LeastMemory(const ModelSpec& spec,
                                                 const Variant& variant) const {
  const auto sized = Size(spec, variant);
  if (!sized.ok()) return std::nullopt;
  const int64_t reserve = CpuReserve(spec, variant);
  const auto ladders = FitLadders(*sized, AllowedForms(), memory_.budget(), reserve);
  if (!ladders.ok()) return std::nullopt;
  int64_t first_shape = 0;
  for (const auto& [form, ladder] : *ladders) {
    first_shape = std::max(first_shape, BytesOf(FootprintOf(*sized, std::span(ladder).first(1))));
  }
  // The self-check's copy is gone before the programs come.
  return std::max(first_shape + reserve, CpuCopyBytes(spec, /*int8=*/true));
}

absl::Status NeuralEngine::CheckSize(const ModelSpec& spec, const Variant& variant) const {
  ASSIGN_OR_RETURN(const auto sized, Size(spec, variant));
  const int64_t left = WeightMemory::Turn(memory_).left();
  if (const int64_t least = CountParameters(spec); least > left) {
    return Error(Reason::kOutOfMemory,
                 "the self-check needs a copy on the CPU of at least {}, whatever --weights is, "
                 "and {} of memory is left; use a smaller model, or unload another",
                 FormatBytes(least), FormatBytes(std::max<int64_t>(left, 0)));
  }
  return FitLadders(sized, AllowedForms(), left, CpuReserve(spec, variant)).status();
}

absl::StatusOr<std::shared_ptr<const NeuralEngine::Share>> NeuralEngine::Reserve(
    const AneModel& model, const Variant& variant) {
  const WeightMemory::Turn memory(memory_);
  auto share = std::make_shared<Share>();
  ASSIGN_OR_RETURN(share->ladders, FitLadders(model.compiler, AllowedForms(), memory.left(),
                                              CpuReserve(model.spec, variant)));
  ane::Footprint both;
  for (const auto& [form, ladder] : share->ladders) {
    share->bytes = std::max(share->bytes, BytesOf(FootprintOf(model.compiler, ladder)));
    const ane::Footprint first = FootprintOf(model.compiler, std::span(ladder).first(1));
    both.programs += first.programs;
    both.weight_bytes += BytesOf(first);
  }
  share->room_for_both = both.programs <= ane::kProgramBudget && both.weight_bytes <= memory.left();
  memory.Charge(share, share->bytes);
  std::erase_if(shares_, [](const auto& other) { return other.expired(); });
  shares_.push_back(share);
  return share;
}

absl::StatusOr<Placement> NeuralEngine::Place(const Model& model, const Variant& variant,
                                              const ProgressCallback& progress,
                                              const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const ModelWeights weights, OpenWeights(model.location.folder, model.spec));
  ASSIGN_OR_RETURN(const Turnstile::Turn turn, turnstile_.Enter(cancellation));
  ASSIGN_OR_RETURN(const auto started, Start());
  const std::string brand = started->info().chip;
  const ane::Chip chip = ane::ChipFromBrand(brand);
  const ane::WeightFormat format = FormatOf(variant.weights).value_or(ane::AutoFormat(chip));
  RETURN_IF_ERROR(CheckSize(model.spec, variant));
  const auto fit = [&]() -> absl::StatusOr<AneModel> {
    // The serving pool is not ours to hold for seconds.
    ASSIGN_OR_RETURN(auto pool, cpu::ThreadPool::Create(cpu_.threads()));
    CpuDevice cpu(std::move(pool), memory_, /*cache_folder=*/{}, /*cache_bytes=*/0);
    return AneModel::Fit(model.spec, weights, model.tokenizer.get(), chip, format, cpu, progress,
                         cancellation);
  };
  ASSIGN_OR_RETURN(const AneModel fitted, RunBehindStreams(memory_, fit));
  const std::string key =
      fmt::format("{}\n{}\n{}\n{}", Version(), brand, ane::FormatName(format), model.identity);
  ASSIGN_OR_RETURN(const auto root, store_.Open(key, fitted.disk_bytes()));
  return Choose(fitted, variant, model.name(), root, progress, cancellation);
}

absl::StatusOr<Placement> NeuralEngine::Choose(const AneModel& model, const Variant& variant,
                                               const std::string& name,
                                               const std::shared_ptr<const ProgramRoot>& root,
                                               const ProgressCallback& progress,
                                               const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const Share> share, Reserve(model, variant));
  const ane::DeviceInfo info = device()->info();
  const std::string system = info.chip + '\n' + info.os_build;
  const std::optional<Form> remembered = root->RecallForm(system);
  FormPlan plan{.race = !remembered, .room_for_both = share->room_for_both};
  std::map<Form, double> estimates;
  for (const auto& [form, ladder] : share->ladders) {
    plan.forms.push_back(form);
    estimates[form] = model.compiler.EstimateStepSeconds(form, ladder.front());
  }
  std::ranges::sort(plan.forms, {},
                    [&](Form form) { return form == remembered ? 0 : estimates[form]; });

  bool any_passed = false;
  const auto attempt = [&](Form form) -> absl::StatusOr<FormTrial> {
    const auto seconds = std::make_shared<std::atomic<double>>();
    // Through this the backend holds the share.
    const auto on_check = [share, seconds, name, form](ane::Shape shape, const Agreement& result) {
      *seconds = result.step_seconds;
      spdlog::log(result.Verdict().ok() ? spdlog::level::info : spdlog::level::warn,
                  "self-check of {}, {} form, {}x{}: error {:.2f}%, bound {:.0f}%", name,
                  ane::FormName(form), shape.rows, shape.slots, 100 * result.error,
                  100 * kSelfCheckBound);
    };
    auto backend =
        LoadChecked(device(), model, {form, share->ladders.at(form), root, on_check, tenants_},
                    ledger_, progress, cancellation);
    if (backend.ok()) {
      any_passed = true;
      // A simulator's time says nothing of the hardware's.
      return FormTrial{*backend, info.simulated ? estimates[form] : seconds->load(),
                       (*backend)->info().context};
    }
    if (WorthSteppingDown(backend.status())) {
      spdlog::warn("the {} form of {} cannot serve: {}", ane::FormName(form), name,
                   MessageOf(backend.status()));
      // The fault may lie in the weights' files or the head, which the forms share.
      if (!any_passed && MayLieInFiles(backend.status())) root->Discard();
    }
    return backend.status();
  };
  ASSIGN_OR_RETURN(const ChosenForm chosen, ChooseForm(std::move(plan), attempt));
  // A failure may pass, so a form that is merely the one left is not remembered.
  if (chosen.won_race) root->RememberForm(system, chosen.form);
  Placement placement = Describe(chosen, model, info.simulated);
  placement.charged_bytes = share->bytes;
  return placement;
}

absl::StatusOr<SelfTestReport> NeuralEngine::SelfTest(const Model* model,
                                                      const ProgressCallback& progress,
                                                      const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const Turnstile::Turn turn, turnstile_.Enter(cancellation));
  const bool idle = std::ranges::all_of(shares_, [](const auto& share) { return share.expired(); });
  SelfTestSetting setting{workers_, cpu_,     memory_, store_, format_, Status().programs_loaded,
                          idle,     scrubber_};
  if (model != nullptr) setting.scrubber.paths.push_back(model->location.folder.string());
  return RunSelfTest(setting, model, progress, cancellation);
}

int NeuralEngine::ContextFor(const ModelSpec& spec, const Variant& variant) const {
  const auto sized = Size(spec, variant);
  if (!sized.ok()) return 0;
  int slots = 0;
  for (const ane::Shape shape :
       sized->Ladder(AllowedForms().front(), ane::kProgramBudget, memory_.budget())) {
    slots = std::max(slots, shape.slots);
  }
  return slots;
}

NeuralEngineStatus NeuralEngine::Status() const {
  const auto started = device();
  if (started == nullptr) return {};
  const ane::DeviceInfo info = started->info();
  return {true, info.chip, info.simulated, info.programs_loaded, info.program_budget};
}

}  // namespace anelmd
