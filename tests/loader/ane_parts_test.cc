#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "daemon/backend/ane/hung_compile.h"
#include "daemon/loader/ane_check.h"
#include "daemon/loader/ane_forms.h"
#include "daemon/loader/ane_model.h"
#include "daemon/loader/ane_probes.h"
#include "daemon/loader/ane_sizing.h"
#include "daemon/loader/ane_store.h"
#include "daemon/loader/random_model.h"
#include "daemon/loader/scrubber.h"
#include "daemon/loader/weight_memory.h"
#include "tests/backend/scripted_backend.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr ane::Form kLean = ane::Form::kLean;
constexpr ane::Form kConservative = ane::Form::kConservative;

TEST(SelfCheckTest, PassesEqualLogitsAndCatchesAFaultPastThePage) {
  KvLedger ledger(10'000);
  const auto honest = [](std::span<const TokenId> history) { return history.back(); };
  ScriptedBackend cpu(ledger, honest);
  const CheckTexts texts = MakeCheckTexts({.vocab_size = 100, .context_length = 4096}, nullptr);
  const Reference reference = Must(Reference::Record(cpu, texts, Cancellation()));
  const auto compare = [&](ScriptedBackend::Script script) {
    ScriptedBackend backend(ledger, std::move(script));
    return Must(reference.Compare(backend, 8, Cancellation()));
  };
  EXPECT_EQ(compare(honest).error, 0);
  EXPECT_EQ(compare(honest).same_top, 48);

  // One logit of 100 stands out, at the wrong place: errors of +x and -x, against one value x.
  const Agreement late =
      compare([](auto history) { return (history.back() + (history.size() > 32 ? 1 : 0)) % 100; });
  EXPECT_NEAR(late.error, std::sqrt(2 / 0.99), 1e-3);
  EXPECT_FALSE(late.Verdict().ok());
  EXPECT_FALSE(compare([](auto /*history*/) { return -1; }).Verdict().ok());
  EXPECT_EQ(ledger.used(), 0);
}

class ChooseFormTest : public ::testing::Test {
 protected:
  // A form that has no time fails.
  absl::StatusOr<ChosenForm> Choose(FormPlan plan, std::map<ane::Form, double> seconds) {
    return ChooseForm(std::move(plan), [&](ane::Form form) -> absl::StatusOr<FormTrial> {
      tried_.push_back(form);
      overlapped_ = overlapped_ || !last_.expired();
      if (!seconds.contains(form)) return Error(Reason::kBackendFailed, "wrong");
      const auto backend = std::make_shared<ScriptedBackend>(ledger_, nullptr);
      last_ = backend;
      return FormTrial{backend, seconds[form], contexts_[form]};
    });
  }

  KvLedger ledger_{0};
  std::map<ane::Form, int> contexts_;
  std::vector<ane::Form> tried_;
  std::weak_ptr<Backend> last_;
  bool overlapped_ = false;
};

TEST_F(ChooseFormTest, KeepsTheFasterEvenIfItWasNotExpectedToBe) {
  const ChosenForm chosen =
      Must(Choose({{kLean, kConservative}, true, true}, {{kLean, 2}, {kConservative, 1}}));
  EXPECT_EQ(chosen.form, kConservative);
  EXPECT_TRUE(chosen.won_race);
  EXPECT_THAT(tried_, ElementsAre(kConservative, kLean));
}

TEST_F(ChooseFormTest, GivesUpContextOnlyForAClearSaving) {
  contexts_ = {{kLean, 8192}, {kConservative, 2048}};
  for (const auto& forms : {std::vector{kLean, kConservative}, std::vector{kConservative, kLean}}) {
    EXPECT_EQ(Must(Choose({forms, true, true}, {{kLean, 100}, {kConservative, 76}})).form, kLean);
    EXPECT_EQ(Must(Choose({forms, true, true}, {{kLean, 100}, {kConservative, 74}})).form,
              kConservative);
  }
}

TEST_F(ChooseFormTest, HoldsOneAtATimeWhereBothDoNotFit) {
  const ChosenForm chosen =
      Must(Choose({{kLean, kConservative}, true, false}, {{kLean, 2}, {kConservative, 1}}));
  EXPECT_NE(chosen.backend, nullptr);
  EXPECT_THAT(tried_, ElementsAre(kConservative, kLean, kConservative));
  EXPECT_FALSE(overlapped_);
}

TEST_F(ChooseFormTest, AFormThatIsMerelyLeftHasWonNoRace) {
  const ChosenForm chosen =
      Must(Choose({{kLean, kConservative}, true, true}, {{kConservative, 1}}));
  EXPECT_EQ(chosen.failures, "lean form: wrong");
  EXPECT_FALSE(chosen.won_race);
  EXPECT_EQ(MessageOf(Choose({{kLean, kConservative}}, {}).status()),
            "lean form: wrong; conservative form: wrong");
}

TEST(MayLieInFilesTest, ALackOfSlotsDoesNot) {
  EXPECT_FALSE(MayLieInFiles(ane::DeviceError(ane::Fault::kNoSlot, "full")));
  EXPECT_TRUE(MayLieInFiles(ane::DeviceError(ane::Fault::kCompileFailed, "refused")));
}

TEST(FitLaddersTest, NeverTakesTheRoomOfACpuCopyThatWouldFit) {
  const ane::Compiler compiler = Must(ane::Compiler::WithoutWeights(
      MakeRandomModel().spec, ane::ChipFromBrand("Apple M1"), ane::WeightFormat::kFp16));
  constexpr int64_t kBytes = int64_t{1} << 30;
  const auto fit = [&](int64_t bytes, int64_t cpu_bytes) {
    return FitLadders(compiler, std::vector{kLean, kConservative}, bytes, cpu_bytes);
  };
  EXPECT_EQ(Must(fit(kBytes, kBytes / 2)).size(), 2);
  EXPECT_EQ(Must(fit(kBytes, kBytes + 1)).size(), 2);
  const absl::Status crowded = fit(kBytes, kBytes - 1).status();
  EXPECT_EQ(ReasonOf(crowded), Reason::kOutOfMemory);
  EXPECT_THAT(std::string(MessageOf(crowded)), ::testing::HasSubstr("the CPU's copy"));
  EXPECT_THAT(std::string(MessageOf(fit(1, 0).status())), ::testing::HasSubstr("does not fit"));
}

TEST(ProgramStoreTest, DropsTheLeastRecentlyUsedRootThatNobodyHolds) {
  const TempDir folder;
  const ProgramStore store(folder.path() / "state" / "ane", 3500);
  const auto fill = [&](std::string_view key, int hours_ago) {
    auto root = Must(store.Open(key, 1000));
    EXPECT_TRUE(WriteFileAtomically(root->path() / "weights", std::string(1000, 'x')).ok());
    fs::create_hard_link(root->path() / "weights", root->path() / "link");
    fs::last_write_time(root->path() / "lock",
                        fs::file_time_type::clock::now() - std::chrono::hours(hours_ago));
    return root;
  };
  const auto held = fill("held", 3);
  const fs::path recent = fill("recent", 1)->path();
  const fs::path old = fill("old", 2)->path();
  fill("new", 0);
  EXPECT_TRUE(fs::exists(held->path() / "weights"));
  EXPECT_FALSE(fs::exists(old));
  EXPECT_TRUE(fs::exists(recent / "weights"));
  EXPECT_EQ(Must(store.Open("recent", 0))->path(), recent);
  EXPECT_NE(Must(store.Open("held", 0))->path(), held->path());
}

TEST(ProgramStoreTest, AFormIsRememberedForOneSystem) {
  const TempDir folder;
  const auto root = Must(ProgramStore(folder.path(), 0).Open("model", 0));
  root->RememberForm("M1 24G90", kConservative);
  EXPECT_EQ(root->RecallForm("M1 24G90"), kConservative);
  EXPECT_EQ(root->RecallForm("M1 25A354"), std::nullopt);
}

TEST(WeightMemoryTest, AChargeEndsWithItsOwner) {
  WeightMemory memory(100);
  auto owner = std::make_shared<char>();
  WeightMemory::Turn(memory).Charge(owner, 30);
  EXPECT_EQ(WeightMemory::Turn(memory).left(), 70);
  owner = nullptr;
  EXPECT_EQ(WeightMemory::Turn(memory).left(), 100);
}

TEST(ScrubberTest, LeavesTheCauseAndNoPathOrName) {
  const Scrubber scrubber{.paths = {"/Volumes/a: b", ""}, .names = {"al", ""}};
  EXPECT_EQ(scrubber.Scrub("cannot read '/Users/al/My Secret Files/x y.bin': denied; ask al\n"),
            "cannot read <path>: denied; ask <user> ");
  EXPECT_EQ(scrubber.Scrub("/Volumes/a: b/model.mil: not valid at all"),
            "<path>: not valid at all");
}

TEST(WorkersTest, TellAHungCompileFromACrash) {
  for (const std::string fault : {"hang", "abort"}) {
    const TempDir folder;
    const fs::path faults = folder.path() / "faults";
    ASSERT_TRUE(WriteFileAtomically(faults, fault + " at=compile\n").ok());
    setenv("ANELM_SIM_FAULTS", faults.c_str(), 1);
    Workers workers({.library = ANELM_SIMULATOR,
                     .program = ANELM_WORKER,
                     .load_timeout = std::chrono::seconds(fault == "hang" ? 1 : 60)});
    const auto device = Must(workers.Start());
    unsetenv("ANELM_SIM_FAULTS");
    const Cancellation never;
    const absl::Status failure =
        Probes().front().run({workers, *device, folder.path(), never, true, true, true}).status();
    EXPECT_EQ(ane::FaultOf(failure), ane::Fault::kLost) << fault;
    EXPECT_EQ(ane::IsHungCompile(failure), fault == "hang") << fault;
  }
}

// As on hardware, where probes are timed and go past the published limits to find the true ones.
TEST(ProbesTest, FindTheLimitsThatTheSimulatorWasGiven) {
  const TempDir folder;
  setenv("ANELM_SIM_MAX_FUNCTIONS", "20", 1);
  setenv("ANELM_SIM_PESSIMISTIC_L2", "1", 1);
  Workers workers({.library = ANELM_SIMULATOR,
                   .program = ANELM_WORKER,
                   .compile_pause = std::chrono::milliseconds(0)});
  const auto device = Must(workers.Start(kProbedPrograms));
  const Cancellation never;
  const ProbeBench bench{workers, *device, folder.path(), never, true, true, true};
  std::map<std::string_view, std::string> answers;
  for (const Probe& probe : Probes()) answers[probe.id] = Must(probe.run(bench)).text;
  unsetenv("ANELM_SIM_MAX_FUNCTIONS");
  unsetenv("ANELM_SIM_PESSIMISTIC_L2");
  EXPECT_EQ(answers["program-cap"], "20, and no more");
  EXPECT_THAT(answers["ports-or-ops"], HasSubstr("140 ports fail; 2400 ops fail"));
  EXPECT_THAT(answers["norm-range"], HasSubstr("up to a norm of 128; 512 came out as inf"));
  EXPECT_THAT(answers["aliased-cache"], HasSubstr("8.0 MiB: "));
  EXPECT_THAT(answers["weight-speed"], HasSubstr(" ms, int4 "));
  EXPECT_EQ(answers["bundle-reuse"], "yes");
}

}  // namespace
}  // namespace anelmd::test
