#include "daemon/loader/self_test.h"

#include <algorithm>
#include <limits>

#include "absl/cleanup/cleanup.h"
#include "daemon/loader/ane_probes.h"
#include "daemon/loader/random_model.h"
#include "daemon/platform/neural_engine.h"

namespace anelmd {
namespace {

using ane::Form;
using ane::WeightFormat;

constexpr std::array kForms = {Form::kLean, Form::kConservative};
constexpr std::array kFormats = {WeightFormat::kFp16, WeightFormat::kInt8, WeightFormat::kInt4};

// A folder's name is its owner's business.
std::string PublicName(const ModelSpec& spec, const Model* model) {
  if (model != nullptr && !model->location.revision.empty()) return model->name();
  return fmt::format("a {}{} model of {:.1f}M parameters", model == nullptr ? "random " : "",
                     spec.architecture, static_cast<double>(CountParameters(spec)) / 1e6);
}

class SelfTest {
 public:
  SelfTest(const SelfTestSetting& setting, const ProgressCallback& progress,
           const Cancellation& cancellation)
      : setting_(setting), progress_(progress), cancellation_(cancellation) {}

  SelfTestReport Run(const Model* model) {
    const absl::Cleanup tidy = [this] {
      device_ = nullptr;
      if (root_ != nullptr) root_->Discard();
    };
    const Probe& reach = Probes().front();
    const absl::Status opened = Open();
    Ask(reach.id, reach.question, [&] { return opened.ok() ? RunProbe(reach) : opened; });
    // A report that nothing ran for must not pass.
    if (!report_.findings.empty() && report_.findings.front().outcome == Outcome::kUnsettled) {
      report_.findings.front().outcome = Outcome::kFailed;
      report_.findings.front().answer += "; restart anelmd, and test before it loads a model";
    }
    reached_ = report_.passed() && opened.ok();

    const RandomModel random = MakeRandomModel();
    for (const WeightFormat format : kFormats) AskOfGraphs(random, format);
    AskOfModel(random, model);
    for (const Probe& probe : Probes().subspan(1)) {
      Ask(probe.id, probe.question, [&] { return RunProbe(probe); });
    }
    report_.findings.push_back(
        {"beyond-one-run",
         "Do compiled programs survive a reboot, and does a root LaunchDaemon or a hardened binary "
         "reach the engine?",
         Outcome::kUnsettled,
         "one run cannot tell; it speaks only for anelmd as it is signed and was started here"});
    return std::move(report_);
  }

 private:
  absl::Status Open() {
    ASSIGN_OR_RETURN(device_, setting_.workers.Start(kProbedPrograms));
    const ane::DeviceInfo info = device_->info();
    report_.chip = info.chip;
    report_.simulated = info.simulated;
    ASSIGN_OR_RETURN(root_, setting_.store.Open("self-test", 0));
    root_->Discard();
    return absl::OkStatus();
  }

  [[nodiscard]] int free_programs() const { return ane::kProgramBudget - setting_.programs_in_use; }

  void Ask(std::string_view id, std::string_view question,
           const std::function<absl::StatusOr<Answer>()>& find) {
    if (cancellation_.cancelled()) return;
    const int64_t total = std::ssize(Probes()) + kForms.size() * (kFormats.size() + 1);
    if (progress_) {
      progress_({Progress::Stage::kChecking, std::ssize(report_.findings), total, std::string(id)});
    }
    absl::StatusOr<Answer> answer;
    if (!reached_) {
      answer = Answer{Outcome::kUnsettled, "not tried, since no program ran"};
    } else if (free_programs() < 1) {
      answer = Answer{Outcome::kUnsettled, "the models being served hold every program slot"};
    } else {
      answer = find();
    }
    if (!answer.ok()) {
      const bool no_room = ReasonOf(answer.status()) == Reason::kOutOfMemory;
      answer = Answer{no_room ? Outcome::kUnsettled : Outcome::kFailed,
                      setting_.scrubber.Scrub(MessageOf(answer.status()))};
    }
    report_.findings.push_back(
        {std::string(id), std::string(question), answer->outcome, answer->text});
  }

  absl::StatusOr<Answer> RunProbe(const Probe& probe) {
    const bool idle = setting_.idle;
    // Past its limits, a simulator could only repeat our own guesses.
    return probe.run({.workers = setting_.workers,
                      .device = *device_,
                      .folder = root_->path(),
                      .cancellation = cancellation_,
                      .idle = idle,
                      .exceed_limits = idle && !report_.simulated,
                      .timed = !report_.simulated});
  }

  absl::StatusOr<AneModel> Fit(const ModelSpec& spec, const ModelWeights& weights,
                               const Tokenizer* tokenizer, std::optional<WeightFormat> format) {
    root_->Discard();
    const ane::Chip chip = ane::ChipFromBrand(report_.chip);
    return AneModel::Fit(spec, weights, tokenizer, chip, format.value_or(ane::AutoFormat(chip)),
                         setting_.cpu, nullptr, cancellation_);
  }

  void AskOfGraphs(const RandomModel& random, WeightFormat format) {
    std::optional<absl::StatusOr<AneModel>> fitted;
    for (const Form form : kForms) {
      Ask(fmt::format("graphs-{}-{}", ane::FormName(form), ane::FormatName(format)),
          fmt::format("Does the {} form compile and compute with {} weights?", ane::FormName(form),
                      ane::FormatName(format)),
          [&]() -> absl::StatusOr<Answer> {
            if (!fitted) fitted = Fit(random.spec, random.weights, nullptr, format);
            RETURN_IF_ERROR(fitted->status());
            return Check(**fitted, form, /*thorough=*/false);
          });
    }
  }

  void AskOfModel(const RandomModel& random, const Model* model) {
    const auto fit = [&]() -> absl::StatusOr<AneModel> {
      if (model == nullptr) return Fit(random.spec, random.weights, nullptr, setting_.format);
      ASSIGN_OR_RETURN(const auto weights, OpenWeights(model->location.folder, model->spec));
      return Fit(model->spec, weights, model->tokenizer.get(), setting_.format);
    };
    std::optional<absl::StatusOr<AneModel>> fitted;
    for (const Form form : kForms) {
      Ask(fmt::format("model-{}", ane::FormName(form)),
          fmt::format("Does {} agree with the CPU in the {} form, and how fast is it?",
                      PublicName(model != nullptr ? model->spec : random.spec, model),
                      ane::FormName(form)),
          [&]() -> absl::StatusOr<Answer> {
            if (!fitted) fitted = fit();
            RETURN_IF_ERROR(fitted->status());
            return Check(**fitted, form, /*thorough=*/true);
          });
    }
  }

  // The first shape, or if `thorough` each that fits, with its speed.
  absl::StatusOr<Answer> Check(const AneModel& model, Form form, bool thorough) {
    std::vector<ane::Shape> ladder;
    const auto lease = std::make_shared<char>();
    {
      const WeightMemory::Turn memory(setting_.memory);
      ladder = model.compiler.Ladder(form, free_programs(), memory.left());
      if (ladder.empty()) {
        return Answer{Outcome::kUnsettled, "there is too little memory, or too few program slots"};
      }
      if (!thorough) ladder.resize(1);
      const ane::Footprint footprint = FootprintOf(model.compiler, ladder);
      memory.Charge(lease, footprint.weight_bytes + footprint.arena_bytes);
    }
    std::string text;
    const auto describe = [&](ane::Shape shape, const Agreement& agreement) {
      text +=
          fmt::format("; {} rows x {} slots: error {:.2f}%, same top token at {} of {}", shape.rows,
                      shape.slots, 100 * agreement.error, agreement.same_top, agreement.positions);
      if (!thorough || report_.simulated) return;
      text += fmt::format(", {:.2f} ms a step ({:.0f} tokens a second for each row)",
                          1000 * agreement.step_seconds, 1 / agreement.step_seconds);
    };
    KvLedger ledger(std::numeric_limits<int64_t>::max());
    ASSIGN_OR_RETURN(auto backend, LoadChecked(device_, model, {form, ladder, root_, describe},
                                               ledger, nullptr, cancellation_));
    for (const ane::Shape shape : ladder) {
      const absl::Status loaded = backend->Load(shape, nullptr, cancellation_);
      if (!loaded.ok()) {
        return WithContext(loaded, fmt::format("{} rows x {} slots", shape.rows, shape.slots));
      }
    }
    const std::string weights = backend->info().weights;
    backend = nullptr;
    if (thorough && report_.simulated) text += "; no times on a simulator";
    return Answer{Outcome::kPassed, fmt::format("yes, within {:.0f}%, in {}{}",
                                                100 * kSelfCheckBound, weights, text)};
  }

  const SelfTestSetting& setting_;
  const ProgressCallback& progress_;
  const Cancellation& cancellation_;
  SelfTestReport report_{.chip = ChipName(), .os_build = OsBuild()};
  std::shared_ptr<const ProgramRoot> root_;
  std::shared_ptr<ane::Device> device_;
  bool reached_ = true;
};

}  // namespace

absl::StatusOr<SelfTestReport> RunSelfTest(const SelfTestSetting& setting, const Model* model,
                                           const ProgressCallback& progress,
                                           const Cancellation& cancellation) {
  SelfTestReport report = SelfTest(setting, progress, cancellation).Run(model);
  RETURN_IF_ERROR(cancellation.Check());
  return report;
}

}  // namespace anelmd
