#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>

#include "daemon/backend/ane/hung_compile.h"
#include "daemon/backend/cpu/cpu_backend.h"
#include "daemon/backend/cpu/kernels/dispatch.h"
#include "daemon/base/units.h"
#include "tests/backend/ane/simulated.h"
#include "tests/backend/ane/watched_device.h"

namespace anelmd::ane {
namespace {

using test::FailsWith;
using test::IsOk;
using test::Must;
using Tokens = std::vector<TokenId>;
using Floats = std::vector<float>;

constexpr Shape kDecode{8, 64};
constexpr Shape kPrefill{32, 64};
constexpr Shape kLong{8, 128};

bool SameBits(std::span<const float> a, std::span<const float> b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

bool AllNan(std::span<const float> logits) {
  return std::ranges::all_of(logits, [](float logit) { return std::isnan(logit); });
}

class AneTest : public ::testing::TestWithParam<Form> {
 protected:
  void Start(std::vector<Shape> ladder, const std::shared_ptr<Device>& device = nullptr) {
    device_ = std::make_shared<WatchedDevice>(device ? device : Simulated::InProcess());
    backend_ = Must(simulated_.Create(device_, model_, GetParam(), ledger_, std::move(ladder)));
  }

  // Steps as the engine does, waiting and retrying when told to. Gives all of the logits.
  absl::StatusOr<Floats> Step(const std::vector<StepEntry>& entries, int length = 1) {
    const auto note = [this](const Progress& progress) { waits_.push_back(progress); };
    ASSIGN_OR_RETURN(const Logits logits,
                     StepWhenPrepared(*backend_, entries, length, note, never_));
    int rows = 0;
    for (const StepEntry& entry : entries) rows += entry.logit_rows;
    return Floats(logits.data, logits.data + rows * logits.stride);
  }

  SequenceId Holding(std::span<const TokenId> tokens) {
    const SequenceId sequence = backend_->Open();
    test::Feed(*backend_, sequence, tokens, 8);
    return sequence;
  }

  // The logits after `tokens`, in an arena that may hold anything but them.
  Floats Alone(std::span<const TokenId> tokens) {
    const SequenceId sequence = backend_->Open();
    const Floats all = test::Feed(*backend_, sequence, tokens, 8);
    backend_->Close(sequence);
    return {all.end() - model_.spec.vocab_size, all.end()};
  }

  [[nodiscard]] std::span<const float> Row(const Floats& logits, size_t row) const {
    return std::span(logits).subspan(row * model_.spec.vocab_size, model_.spec.vocab_size);
  }

  [[nodiscard]] int Dispatches(Shape shape) const {
    return simulated_.Count("dispatch", fmt::format("-{}x{}-0", shape.rows, shape.slots));
  }

  [[nodiscard]] int64_t Elements(int positions) const {
    return int64_t{2} * positions * model_.spec.layers * model_.spec.kv_heads *
           model_.spec.head_dim;
  }

  Simulated simulated_;
  test::TinyModel model_{"qwen3"};
  const Tokens tokens_ = model_.RandomTokens(70, 1);
  const std::span<const TokenId> text_ = tokens_;
  KvLedger ledger_{kGiB};
  const Cancellation never_;
  std::shared_ptr<WatchedDevice> device_;
  std::unique_ptr<AneBackend> backend_;
  std::vector<Progress> waits_;
};

TEST_P(AneTest, CreationLoadsTheHeadAndTheFirstShapeAndDestructionUnloadsThem) {
  const auto device = Simulated::InProcess();
  backend_ = Must(simulated_.Create(device, model_, GetParam(), ledger_, {kDecode, kPrefill, kLong},
                                    [&](const Progress& progress) { waits_.push_back(progress); }));
  EXPECT_EQ(waits_.at(0), (Progress{Progress::Stage::kCompiling, 0, 2}));
  EXPECT_EQ(backend_->info().name, "ane");
  EXPECT_EQ(backend_->info().context, kLong.slots);
  const BackendState state = backend_->state();
  EXPECT_EQ(state.form, GetParam());
  EXPECT_EQ(state.loaded, std::vector{kDecode});
  EXPECT_EQ(state.bytes_by_format, (std::array<int64_t, 3>{backend_->info().weight_bytes, 0, 0}));
  EXPECT_TRUE(state.simulated);
  EXPECT_EQ(device->info().programs_loaded, 2);
  backend_.reset();
  EXPECT_EQ(device->info().programs_loaded, 0);
}

TEST_P(AneTest, AModelOfSeveralProgramsAgreesWithTheCpu) {
  model_.spec.layers = 26;
  model_.spec.sliding_windows.resize(model_.spec.layers);
  auto& layers = model_.weights.layers;
  while (std::ssize(layers) < model_.spec.layers) layers.push_back(layers[layers.size() - 2]);
  Start({kDecode});
  ASSERT_GT(device_->info().programs_loaded, 2);

  const cpu::Kernels& kernels = *cpu::SupportedKernels().front();
  const auto pool = Must(cpu::ThreadPool::Create(1));
  const auto packed =
      Must(cpu::PackModel(kernels, model_.spec, model_.weights, {.weights = WeightsChoice::kFp16}));
  const auto cpu = cpu::MakeCpuBackend(kernels, *pool, packed, ledger_);
  // Thirteen times the conformance suite's depth, so about four times its error.
  EXPECT_LT(test::RelativeError(test::Feed(*backend_, backend_->Open(), text_.first(20), 8),
                                test::Feed(*cpu, cpu->Open(), text_.first(20), 8)),
            4e-2);
}

TEST_P(AneTest, EightChatsOf128TokensShareOneDispatchOf1024Slots) {
  constexpr Shape kShape{8, 1024};
  Start({kShape});
  std::vector<StepEntry> entries(8);
  for (int i = 0; i < 8; ++i) entries[i] = {backend_->Open(), text_.subspan(i, 1), 0};
  for (int length = 0; length < 127; ++length) Must(Step(entries));
  EXPECT_EQ(simulated_.Count("dispatch", "head"), 0);
  for (StepEntry& entry : entries) entry.logit_rows = 1;
  const Floats logits = Must(Step(entries));
  EXPECT_EQ(Dispatches(kShape), 128);
  EXPECT_EQ(simulated_.Count("dispatch", "head"), 1);
  // The lean form's host writes each position once, and the conservative form's never.
  EXPECT_EQ(device_->refilled, GetParam() == Form::kLean ? Elements(8 * 127) : 0);
  EXPECT_TRUE(SameBits(Row(logits, 5), Alone(Tokens(128, text_[5]))));
}

TEST_P(AneTest, ShapesOfOneArenaAndForksNeedNoRefill) {
  Start({kDecode, kPrefill});
  ASSERT_TRUE(IsOk(backend_->Load(kPrefill, {}, never_)));
  const SequenceId source = backend_->Open();
  Must(Step({{source, text_.first(32)}}));
  Must(Step({{source, text_.subspan(32, 1)}}));
  Must(Step({{source, text_.subspan(33, 27)}}));
  const SequenceId fork = Must(backend_->Fork(source, 45)).sequence;
  Must(Step({{source, text_.first(1)}, {fork, text_.first(1)}}));
  EXPECT_EQ(Dispatches(kPrefill), 2);
  EXPECT_EQ(Dispatches(kDecode), 2);
  EXPECT_EQ(device_->refilled, GetParam() == Form::kLean ? Elements(60) : 0);
}

TEST_P(AneTest, ASplitStepHappensWhollyOrNotAtAll) {
  Start({kDecode});
  const Floats first = Alone(text_.first(41));
  const Floats second = Alone(text_.last(41));
  const std::vector<StepEntry> entries = {{Holding(text_.first(40)), text_.subspan(40, 1), 1},
                                          {Holding(text_.subspan(29, 40)), text_.last(1), 1}};
  simulated_.Arm("execute-error after=1");
  EXPECT_TRUE(MustRetry(backend_->Step(entries).status()));
  const int before = Dispatches(kDecode);
  const Floats logits = Must(Step(entries));
  EXPECT_EQ(Dispatches(kDecode), before + 2);
  EXPECT_TRUE(SameBits(Row(logits, 0), first));
  EXPECT_TRUE(SameBits(Row(logits, 1), second));
}

TEST_P(AneTest, SlotsAreZeroedAsSoonAsNoSequenceHoldsThem) {
  Start({kDecode});
  const SequenceId source = Holding(text_.first(41));
  const SequenceId fork = Must(backend_->Fork(source, 20)).sequence;
  EXPECT_GT(device_->ArenaElementsInUse(), Elements(39));
  backend_->Close(source);
  EXPECT_LE(device_->ArenaElementsInUse(), Elements(20));
  EXPECT_GT(device_->ArenaElementsInUse(), Elements(19));
  backend_->Truncate(fork, 5);
  EXPECT_LE(device_->ArenaElementsInUse(), Elements(5));
  backend_->Close(fork);
  EXPECT_EQ(device_->ArenaElementsInUse(), 0);
}

TEST_P(AneTest, AnOverflowReachesOnlyItsOwnSequenceFromThatPositionOn) {
  Start({kDecode});
  const Floats at_11 = Alone(text_.first(11));
  const Floats at_12 = Alone(text_.first(12));
  const SequenceId bystander = Holding(text_.first(10));
  const SequenceId victim = Holding(text_.first(10));

  simulated_.Arm("overflow row=1");
  Floats logits =
      Must(Step({{victim, text_.subspan(10, 3), 3}, {bystander, text_.subspan(10, 1), 1}}));
  EXPECT_TRUE(SameBits(Row(logits, 0), at_11));
  EXPECT_TRUE(AllNan(Row(logits, 1)));
  EXPECT_TRUE(AllNan(Row(logits, 2)));
  EXPECT_TRUE(SameBits(Row(logits, 3), at_11));

  const int overflows = simulated_.Count("non_finite");
  logits = Must(Step({{victim, text_.first(1), 1}, {bystander, text_.subspan(11, 1), 1}}));
  EXPECT_TRUE(AllNan(Row(logits, 0)));
  EXPECT_TRUE(SameBits(Row(logits, 1), at_12));
  EXPECT_LE(device_->ArenaElementsInUse(), Elements(11 + 12));

  backend_->Truncate(victim, 11);
  EXPECT_TRUE(SameBits(Must(Step({{victim, text_.subspan(11, 1), 1}})), at_12));
  EXPECT_EQ(simulated_.Count("non_finite"), overflows);
}

TEST_P(AneTest, AnOverflowWithoutLogitsIsRememberedByForksAndNeverExported) {
  Start({kDecode});
  const SequenceId sequence = backend_->Open();
  simulated_.Arm("overflow row=3 after=1");
  Must(Step({{sequence, text_.first(30)}}));
  const SequenceId late = Must(backend_->Fork(sequence, 12)).sequence;
  const SequenceId early = Must(backend_->Fork(sequence, 11)).sequence;
  for (const SequenceId spoilt : {sequence, late}) {
    EXPECT_TRUE(AllNan(Must(Step({{spoilt, text_.first(1), 1}}))));
  }
  EXPECT_TRUE(SameBits(Must(Step({{early, text_.subspan(11, 1), 1}})), Alone(text_.first(12))));
  EXPECT_TRUE(IsOk(backend_->Export(sequence, 0, 11)));
  EXPECT_TRUE(FailsWith(backend_->Export(sequence, 0, 12), Reason::kBackendFailed, "overflowed"));
}

TEST_P(AneTest, AnImportPastTheGraphsClampIsRefused) {
  Start({kDecode});
  std::vector<std::byte> exported = Must(backend_->Export(Holding(text_.first(2)), 0, 2));
  exported.back() = std::byte{0x74};  // the high byte of 16,384
  EXPECT_TRUE(FailsWith(backend_->Import(backend_->Open(), exported), Reason::kInvalidRequest));
}

TEST_P(AneTest, ALongChatWaitsForItsShapeWhileShortOnesGoOn) {
  Start({kDecode, kLong});
  const SequenceId chat = Holding(text_.first(64));
  {
    const std::scoped_lock hold(device_->loads);
    const auto wait = Must(backend_->Prepare(65, nullptr));
    EXPECT_EQ(wait, (Progress{Progress::Stage::kCompiling, 1, 2}));
    const StepEntry too_soon{chat, text_.subspan(64, 1), 1};
    EXPECT_TRUE(MustRetry(backend_->Step({&too_soon, 1}).status()));
    EXPECT_TRUE(IsOk(Step({{backend_->Open(), text_.first(3), 1}})));

    Cancellation cancellation;
    const auto cancel = [&](const Progress&) { cancellation.Cancel(); };
    EXPECT_TRUE(
        FailsWith(WaitUntilPrepared(*backend_, 65, cancel, cancellation), Reason::kCancelled));
  }
  const Floats logits = Must(Step({{chat, text_.subspan(64, 1), 1}}, 65));
  EXPECT_EQ(Dispatches(kLong), 1);
  EXPECT_TRUE(SameBits(logits, Alone(text_.first(65))));
}

TEST_P(AneTest, ThoseWhoWaitHearOfAPause) {
  Start({kDecode, kLong});
  device_->pauses = true;
  std::unique_lock hold(device_->loads);
  const auto resume = [&](const Progress& progress) {
    if (hold && progress.item == "held up 15 s by a failure") hold.unlock();
  };
  EXPECT_TRUE(IsOk(WaitUntilPrepared(*backend_, 65, resume, never_)));
}

TEST_P(AneTest, APromptAsksForACheaperShapeButDoesNotWaitForIt) {
  Start({kDecode, kPrefill});
  Must(Step({{backend_->Open(), text_.first(8)}}));
  backend_->SeekCheaperShapes(false);
  Must(Step({{backend_->Open(), text_.first(32)}}));
  EXPECT_EQ(backend_->state().loaded, std::vector{kDecode});
  backend_->SeekCheaperShapes(true);
  {
    const std::scoped_lock hold(device_->loads);
    Must(Step({{backend_->Open(), text_.first(32)}}));
    EXPECT_EQ(Dispatches(kDecode), 1 + 4 + 4);
  }
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (backend_->state().loaded.size() < 2) {
    ASSERT_LT(std::chrono::steady_clock::now(), give_up);
    std::this_thread::yield();
  }
  Must(Step({{backend_->Open(), text_.first(32)}}));
  EXPECT_EQ(Dispatches(kPrefill), 1);
}

TEST_P(AneTest, AModelInMidStepKeepsItsPrograms) {
  struct Newcomer final : Tenants::Tenant {
    std::optional<Tenants::Clock::time_point> IdleSince() override { return std::nullopt; }
    void Vacate() override {}
  } newcomer;
  const test::TempDir root;
  const auto tenants = std::make_shared<Tenants>();
  device_ = std::make_shared<WatchedDevice>(Simulated::InProcess());
  backend_ = Must(AneBackend::Create(
      device_, model_.spec,
      Must(Compiler::Create(model_.spec, model_.weights, Chip::kM1, WeightFormat::kFp16, {},
                            never_)),
      {.form = GetParam(), .ladder = {kDecode}, .root = root.path(), .tenants = tenants}, ledger_,
      {}, never_));
  const auto take_all = [&] { tenants->MakeRoom(newcomer, *device_, kProgramBudget); };
  device_->before_run = take_all;
  Must(Step({{backend_->Open(), text_.first(1)}}));
  device_->before_run = nullptr;
  EXPECT_EQ(device_->info().programs_loaded, 2);
  take_all();
  EXPECT_EQ(device_->info().programs_loaded, 0);
}

TEST_P(AneTest, ACompileThatHangsIsNotRepeated) {
  device_ = std::make_shared<WatchedDevice>(Simulated::InProcess());
  int loads = 0;
  device_->before_load = [&] {
    ++loads;
    return AsHungCompile(DeviceError(Fault::kLost, "it hung"));
  };
  EXPECT_TRUE(FailsWith(simulated_.Create(device_, model_, GetParam(), ledger_, {kDecode}),
                        Reason::kBackendFailed));
  EXPECT_EQ(loads, 1);
}

TEST_P(AneTest, ModelsShareTheDevicesPrograms) {
  Start({kDecode, kLong});
  device_->program_budget = 4;
  auto other = Must(simulated_.Create(device_, model_, GetParam(), ledger_, {kDecode}));
  EXPECT_EQ(FaultOf(simulated_.Create(device_, model_, GetParam(), ledger_, {kDecode}).status()),
            Fault::kNoSlot);
  EXPECT_TRUE(FailsWith(WaitUntilPrepared(*backend_, 65, {}, never_), Reason::kContextOverflow,
                        "unload another model"));
  other.reset();
  EXPECT_TRUE(IsOk(WaitUntilPrepared(*backend_, 65, {}, never_)));
}

std::string NameOf(const ::testing::TestParamInfo<Form>& info) {
  return std::string(FormName(info.param));
}

INSTANTIATE_TEST_SUITE_P(Forms, AneTest, ::testing::Values(Form::kLean, Form::kConservative),
                         NameOf);

// A chat in a worker, whose next step is known.
class AneFaultTest : public AneTest {
 protected:
  void Begin(std::chrono::milliseconds run_timeout = std::chrono::seconds(30)) {
    Start({kDecode, kPrefill, kLong}, Simulated::InWorker(run_timeout));
    expected_ = Alone(text_.first(21));
    chat_ = Holding(text_.first(20));
  }

  absl::StatusOr<Floats> Next() { return Step({{chat_, text_.subspan(20, 1), 1}}); }

  ::testing::AssertionResult NextIsRight() {
    const absl::StatusOr<Floats> logits = Next();
    if (!logits.ok()) return IsOk(logits);
    backend_->Truncate(chat_, 20);
    return ::testing::AssertionResult(SameBits(*logits, expected_));
  }

  Floats expected_;
  SequenceId chat_{};
};

TEST_P(AneFaultTest, APassingFaultChangesNoLogit) {
  Begin();
  // With "after=1" it strikes the head, when the layers have already run.
  for (const char* fault :
       {"execute-error", "execute-error after=1", "execute-error times=2", "throw", "abort",
        "abort after=1", "abort times=2", "abort\nslow-first-call ms=20", "abort\nload-error",
        "abort\nabort at=load after=1"}) {
    const int before = simulated_.Count("fault");
    simulated_.Arm(fault);
    EXPECT_TRUE(NextIsRight()) << fault;
    EXPECT_GT(simulated_.Count("fault"), before + std::ranges::count(std::string_view(fault), '\n'))
        << fault;
  }
  EXPECT_EQ(waits_.at(0).stage, Progress::Stage::kCompiling);
}

TEST_P(AneFaultTest, AReplacedWorkerReusesTheCompiledPrograms) {
  Begin();
  simulated_.Arm("abort");
  EXPECT_TRUE(NextIsRight());
  EXPECT_EQ(simulated_.Count("compile"), 2);
  EXPECT_EQ(simulated_.Count("reopen"), 2);
}

TEST_P(AneFaultTest, AHungWorkerIsReplaced) {
  Begin(/*run_timeout=*/std::chrono::milliseconds(500));
  simulated_.Arm("hang");
  EXPECT_TRUE(NextIsRight());
  EXPECT_GT(device_->generation(), 1);
}

TEST_P(AneFaultTest, ALastingFaultFailsTheRequestAndTheNextTriesAfresh) {
  Begin();
  for (const auto& [fault, count] : {std::pair{"execute-error always", 3},
                                     {"throw always", 3},
                                     {"abort always path=head", 3},
                                     {"abort\nabort at=load always", 1 + 3},
                                     {"abort\nload-error always", 0}}) {
    const int before = simulated_.Count("fault");
    simulated_.Arm(fault);
    const Reason reason = count > 0 ? Reason::kBackendFailed : Reason::kLimitExceeded;
    EXPECT_TRUE(FailsWith(Next(), reason, " 3 ")) << fault;
    if (count > 0) {
      EXPECT_EQ(simulated_.Count("fault") - before, count) << fault;
    }
    simulated_.Arm("");
    EXPECT_TRUE(NextIsRight()) << fault;
  }
}

TEST_P(AneFaultTest, ACompileThatFailsOnceIsTriedAgainAfterAPause) {
  Begin();
  simulated_.Arm("compile-error");
  EXPECT_TRUE(IsOk(WaitUntilPrepared(*backend_, 65, {}, never_)));
  EXPECT_EQ(simulated_.Count("fault"), 1);
}

TEST_P(AneFaultTest, AShapeThatNeverCompilesFailsOnlyWhatNeedsIt) {
  Begin();
  const SequenceId full = Holding(text_.first(64));
  simulated_.Arm("compile-error always");
  const StepEntry one_more{full, text_.first(1), 1};
  EXPECT_TRUE(FailsWith(Step({one_more}, 65), Reason::kContextOverflow, "65 tokens"));
  EXPECT_TRUE(FailsWith(backend_->Step({&one_more, 1}), Reason::kContextOverflow, "65 tokens"));
  EXPECT_EQ(simulated_.Count("fault"), 2) << "a refusal is remembered";
  EXPECT_TRUE(NextIsRight());
}

TEST_P(AneFaultTest, AStepDoesWithoutAShapeThatKeepsFailing) {
  Begin();
  const Floats expected = Alone(text_.first(32));
  ASSERT_TRUE(IsOk(backend_->Load(kPrefill, {}, never_)));
  simulated_.Arm("execute-error always path=32x64");
  for (int prompt = 0; prompt < 2; ++prompt) {
    EXPECT_TRUE(SameBits(Must(Step({{backend_->Open(), text_.first(32), 1}})), expected));
  }
  EXPECT_EQ(simulated_.Count("fault"), 2);
}

TEST_P(AneFaultTest, CreationFailsClearlyIfTheCompilerRefusesAndLeavesNothingLoaded) {
  const auto device = Simulated::InWorker();
  simulated_.Arm("compile-error always path=8x64");
  const auto backend = simulated_.Create(device, model_, GetParam(), ledger_, {kDecode});
  EXPECT_TRUE(FailsWith(backend, Reason::kBackendFailed, "2 tries"));
  EXPECT_EQ(FaultOf(backend.status()), Fault::kCompileFailed);
  EXPECT_EQ(device->info().programs_loaded, 0);
}

INSTANTIATE_TEST_SUITE_P(Forms, AneFaultTest, ::testing::Values(Form::kLean, Form::kConservative),
                         NameOf);

}  // namespace
}  // namespace anelmd::ane
