// The Core ML backend, through its worker, on the stand-in.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "daemon/backend/coreml/bundle_backend.h"
#include "daemon/worker/bundle_launch.h"
#include "tests/backend/conformance.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::coreml {
namespace {

using test::BackendConformance;
using test::FailsWith;
using test::Feed;
using test::IsOk;
using test::Must;
using test::TinyModel;

constexpr int kBatch = 8;
constexpr int kContext = 128;
// Each of a hundred ops rounds to fp16, and logits reach about 4.
constexpr double kTolerance = 0.03;

std::string BundlePath(const std::string& name) { return test::DataPath("bundles") / name; }

std::vector<std::string> Families() {
  return {BundlePath("llama"), BundlePath("qwen3"), BundlePath("qwen2-monolithic")};
}

worker::BundlePlan PlanFor(const TinyModel& model) {
  return {.worker = {.library = ANELM_STAND_IN, .program = ANELM_WORKER},
          .folder = model.folder,
          .meta = Must(ReadBundleMeta(model.folder)),
          .text = model.tokens};
}

worker::LoadedBundle Load(const TinyModel& model) {
  return Must(worker::LoadBundle(PlanFor(model), nullptr, Cancellation()));
}

std::shared_ptr<Backend> Make(const TinyModel& model, KvLedger& ledger) {
  const Launcher launch = [plan = PlanFor(model)](
                              const ProgressCallback& progress,
                              const Cancellation& stop) -> absl::StatusOr<CheckedRunner> {
    ASSIGN_OR_RETURN(worker::LoadedBundle bundle, worker::LoadBundle(plan, progress, stop));
    return CheckBundle(plan, std::move(bundle), stop);
  };
  return Must(MakeBundleBackend({.context = model.spec.context_length},
                                Must(launch(nullptr, Cancellation())), launch, ledger));
}

test::BackendCase Case(const std::string& name, const std::string& bundle) {
  return {.name = name,
          .make = Make,
          // Each of about a hundred ops rounds to fp16, by up to 5e-4, as a random walk.
          .tolerance = 6e-3,
          // The stand-in's rows are independent, and masked terms are exactly zero.
          .repeat_tolerance = 0,
          .families = Families(),
          .model = BundlePath(bundle)};
}

INSTANTIATE_TEST_SUITE_P(CoreMl, BackendConformance,
                         ::testing::Values(Case("chunked", "qwen3"),
                                           Case("monolithic", "qwen2-monolithic")),
                         BackendConformance::Name);

// The largest difference from transformers' logits after the first `length` tokens.
double ErrorAfter(const TinyModel& model, int length, std::span<const float> logits) {
  ANELM_CHECK(std::ssize(logits) == model.spec.vocab_size);
  double worst = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    const double error =
        std::abs(logits[i] - model.expected_logits[(length - 1) * logits.size() + i]);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

double ErrorOfPrompt(const TinyModel& model, Runner& runner, Method method, int begin, int end) {
  std::vector<float> logits;
  const auto tokens = std::span(model.tokens).subspan(begin, end - begin);
  EXPECT_TRUE(IsOk(runner.Feed(StateId{1}, begin, tokens, method, &logits)));
  return ErrorAfter(model, end, logits);
}

class Bundles : public ::testing::Test {
 protected:
  void SetUp() override { setenv("ANELM_SIM_FAULTS", folder_.Write("faults", "").c_str(), 1); }
  void TearDown() override { unsetenv("ANELM_SIM_FAULTS"); }
  void Arm(const std::string& fault) { folder_.Write("faults", fault + '\n'); }

  test::TempDir folder_;
  KvLedger ledger_{int64_t{1} << 30};
};

TEST_F(Bundles, EveryMethodGivesTransformersLogitsAtEveryEdgeOfBatchAndContext) {
  double worst = 0;
  for (const std::string& family : Families()) {
    const TinyModel model(family);
    const auto runner = Load(model).worker;
    ASSERT_EQ(runner->geometry().batch, kBatch);
    ASSERT_EQ(runner->geometry().context, kContext);
    for (const Method method : {Method::kSingles, Method::kBatches, Method::kPadded}) {
      for (const int length :
           {1, kBatch - 1, kBatch, kBatch + 1, 2 * kBatch, kContext - 1, kContext}) {
        runner->Release(StateId{1});
        const double error = ErrorOfPrompt(model, *runner, method, 0, length);
        EXPECT_LT(error, kTolerance) << family << ' ' << static_cast<int>(method) << ' ' << length;
        worst = std::max(worst, error);
      }
    }
  }
  RecordProperty("worst", std::to_string(worst));
}

// From kContext - 5 a padded batch would run past the end.
TEST_F(Bundles, APromptGoesOnFromAnyPositionOverStaleContents) {
  for (const std::string& family : Families()) {
    const TinyModel model(family);
    const auto runner = Load(model).worker;
    ErrorOfPrompt(model, *runner, Method::kPadded, 0, kContext);
    for (const int begin : {3, kContext - kBatch - 3, kContext - 5}) {
      const auto noise = model.RandomTokens(kContext - begin, begin);
      ASSERT_TRUE(IsOk(runner->Feed(StateId{1}, begin, noise, Method::kPadded, nullptr)));
      EXPECT_LT(ErrorOfPrompt(model, *runner, Method::kPadded, begin, kContext), kTolerance);
    }
  }
}

TEST_F(Bundles, AWrongMaskIsFarOutsideBothTheToleranceAndTheSelfCheck) {
  for (const std::string& family : Families()) {
    const TinyModel model(family);
    for (const std::string fault : {"flat-mask", "shift-mask"}) {
      for (const std::string function : {"infer", "prefill"}) {
        Arm(fmt::format("{} always path=:{}", fault, function));
        const worker::LoadedBundle bundle = Load(model);
        const double error = ErrorOfPrompt(model, *bundle.worker, Method::kPadded, 0, kBatch - 1);
        const Agreement agreement = Must(MeasureBundle(PlanFor(model), bundle, Cancellation()));
        const double found = Must(function == "infer" ? agreement.rewound : agreement.batched);
        const std::string name = fmt::format("{} {} {}", model.spec.architecture, fault, function);
        EXPECT_GT(error, kTolerance) << name;
        EXPECT_GT(found, kAgreementBound) << name;
        RecordProperty(name, fmt::format("error {:.3f}, self-check {:.3f}", error, found));
      }
    }
  }
}

TEST_F(Bundles, TheCheckChoosesTheFastestMethodThatAgrees) {
  const TinyModel model(BundlePath("llama"));
  const auto approve = [&](double batched, double padded, bool promised) {
    return Approve(Load(model).worker, {0.0, batched, padded, 0.0}, promised);
  };
  EXPECT_EQ(Must(approve(0.1, 0.02, true)).method, Method::kPadded);
  EXPECT_EQ(Must(approve(0.1, 0.04, true)).method, Method::kBatches);
  const CheckedRunner slow = Must(approve(0.2, 0, false));
  EXPECT_EQ(slow.method, Method::kSingles);
  EXPECT_EQ(slow.runner->geometry().batch, 0);
  EXPECT_TRUE(FailsWith(approve(0.2, 0, true), Reason::kBackendFailed, "20.0%"));
}

TEST_F(Bundles, ForksAndImportsOutliveTheWorker) {
  const TinyModel model(BundlePath("qwen3"));
  const auto backend = Make(model, ledger_);
  const SequenceId source = backend->Open();
  Feed(*backend, source, std::span(model.tokens).first(20), 1);
  const SequenceId fork = Must(backend->Fork(source, 20)).sequence;
  const SequenceId imported = backend->Open();
  ASSERT_TRUE(IsOk(backend->Import(imported, Must(backend->Export(source, 0, 20)))));

  Arm("abort");
  for (const SequenceId sequence : {source, fork, imported}) {
    const StepEntry entry{sequence, std::span(model.tokens).subspan(20, 1), 1};
    const Logits logits =
        Must(StepWhenPrepared(*backend, {&entry, 1}, 21, nullptr, Cancellation()));
    EXPECT_LT(ErrorAfter(model, 21, logits.Row(0)), kTolerance);
  }
}

TEST_F(Bundles, AStatesChargeMovesWithItsSequence) {
  const TinyModel model(BundlePath("llama"));
  const auto backend = Make(model, ledger_);
  const SequenceId sequence = backend->Open();
  Feed(*backend, sequence, std::span(model.tokens).first(3), 1);
  // [2 * 2 layers, 2 heads, 128 positions, 8] of fp16.
  constexpr int64_t kStateBytes = 4 * 2 * 128 * 8 * 2;
  const Quota small{.key = "small", .kv_bytes = {kStateBytes - 1, "its limit"}};
  const Quota large{.key = "large", .kv_bytes = {kStateBytes, "its limit"}};
  const StepEntry entry{sequence, std::span(model.tokens).subspan(3, 1), 1};

  backend->ChargeTo(sequence, {&small, 1});
  EXPECT_EQ(ledger_.used(), 0);
  EXPECT_TRUE(FailsWith(backend->Step({&entry, 1}), Reason::kOutOfMemory, "its limit"));
  backend->ChargeTo(sequence, {&large, 1});
  const Logits logits = Must(StepWhenPrepared(*backend, {&entry, 1}, 4, nullptr, Cancellation()));
  EXPECT_LT(ErrorAfter(model, 4, logits.Row(0)), kTolerance);
  EXPECT_EQ(ledger_.UsedByQuota().at("large"), kStateBytes);
}

}  // namespace
}  // namespace anelmd::coreml
