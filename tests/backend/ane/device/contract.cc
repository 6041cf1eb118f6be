#include <future>
#include <limits>

#include "daemon/base/half.h"
#include "tests/backend/ane/device/fixture.h"

namespace anelmd::ane {
namespace {

using test::FailsWith;
using test::IsOk;
using test::Must;
using ::testing::SizeIs;

TEST_P(DeviceContract, SaysWhichChipIsSimulatedAndCountsItsPrograms) {
  SetSimulator("CHIP", "m4");
  Open();
  Must(Load(Scaler("a", 2)));
  const DeviceInfo info = device_->info();
  EXPECT_EQ(info.chip, "Apple M4");
  EXPECT_TRUE(info.simulated);
  EXPECT_NE(info.os_build, "");
  EXPECT_EQ(info.program_budget, 15);
  EXPECT_EQ(info.programs_loaded, 1);
}

TEST_P(DeviceContract, RunsAProgramOnEachNewInput) {
  Open();
  const LoadedProgram triple = Must(Load(Scaler("a", 3)));
  EXPECT_EQ(triple.generation, device_->generation());
  EXPECT_EQ(Must(Scale(triple, {1, 2, 3, 4, 5, 6, 7, 8})), (Values{3, 6, 9, 12, 15, 18, 21, 24}));
  EXPECT_EQ(Must(Scale(triple, {-0.5})), Values{-1.5});
}

TEST_P(DeviceContract, AnAliasedBufferStartsAtZeroAndCarriesStateBetweenDispatches) {
  Open();
  const LoadedProgram sum = Must(Load(Accumulator()));
  EXPECT_EQ(Must(Read(sum.buffers.at("sum"))), Values(8, 0));
  ASSERT_TRUE(IsOk(Write(sum.buffers.at("keep"), {1, 1, 1, 1, 0, 0, 0, 0})));
  ASSERT_TRUE(IsOk(Write(sum.buffers.at("x"), {1, 2, 3, 4, 5, 6, 7, 8})));
  ASSERT_TRUE(IsOk(device_->Run({.programs = {sum.id}}, *staging_)));
  ASSERT_TRUE(IsOk(device_->Run({.programs = {sum.id, sum.id}}, *staging_)));
  EXPECT_EQ(Must(Read(sum.buffers.at("sum"))), (Values{3, 6, 9, 12, 5, 6, 7, 8}));
}

TEST_P(DeviceContract, OneProgramFeedsTheNextThroughASharedBuffer) {
  Open();
  const LoadedProgram first = Must(Load(Scaler("a", 2)));
  ProgramSpec spec = Scaler("b", 5);
  spec.ports[0].buffer = "a.y";
  const LoadedProgram second = Must(Load(spec));
  Stage({1, 2});
  ASSERT_TRUE(IsOk(device_->Run({.writes = {{first.buffers.at("a.x"), {2}}},
                                 .programs = {first.id, second.id},
                                 .reads = {{second.buffers.at("b.y"), {2}, {}, {2}}}},
                                *staging_)));
  EXPECT_EQ(Staged(4), (Values{1, 2, 10, 20}));
}

TEST_P(DeviceContract, ABufferLivesAsLongAsAnyProgramThatNamesIt) {
  Open();
  const ProgramSpec spec = Scaler("a", 2);
  const LoadedProgram first = Must(Load(spec));
  const BufferId x = first.buffers.at("a.x");
  ASSERT_TRUE(IsOk(Write(x, Values(8, 7))));
  const LoadedProgram second = Must(Load(spec));
  EXPECT_EQ(second.buffers, first.buffers);

  device_->Unload(first.id);
  EXPECT_EQ(Must(Read(x)), Values(8, 7));
  EXPECT_TRUE(FailsWith(Scale(first, {}), Reason::kInternal, "program", "not loaded"));

  device_->Unload(second.id);
  device_->Unload(second.id);
  EXPECT_TRUE(FailsWith(Read(x), Reason::kInternal, "buffer", "not loaded"));
  EXPECT_EQ(Must(Read(Must(Load(spec)).buffers.at("a.x"))), Values(8, 0));
}

TEST_P(DeviceContract, ScattersGathersAndZeroesStridedBlocks) {
  Open();
  // Two heads, three slots, two elements to a row.
  const BufferId cache = Must(Load(Scaler("a", 1, {2, 3, 2}))).buffers.at("a.x");
  ASSERT_TRUE(IsOk(Write(cache, Values(12, 9))));
  Stage({1, 2, 3, 4, 5, 6, 7, 8});
  const Fill first_two_slots = {cache, {4, 2}, {0, 6}};
  const Copy rows_to_last_two_slots = {cache, {2, 2, 2}, {2, 6, 2}, {0, 2, 4}};
  ASSERT_TRUE(IsOk(
      device_->Run({.zeros = {first_two_slots}, .writes = {rows_to_last_two_slots}}, *staging_)));
  EXPECT_EQ(Must(Read(cache, 12)), (Values{0, 0, 1, 2, 5, 6, 0, 0, 3, 4, 7, 8}));

  const Copy first_head_transposed = {cache, {1, 3, 2}, {0, 2, 1}, {0, 1, 3}};
  ASSERT_TRUE(IsOk(device_->Run({.reads = {first_head_transposed}}, *staging_)));
  EXPECT_EQ(Staged(6), (Values{0, 1, 5, 0, 2, 6}));
}

TEST_P(DeviceContract, MovesMegabytesInThousandsOfBlocks) {
  Open();
  constexpr int64_t kRows = 8192;
  constexpr int64_t kWidth = 256;
  constexpr int64_t kAll = kRows * kWidth;
  const BufferId buffer = Must(Load(Scaler("a", 1, {kRows, kWidth}))).buffers.at("a.x");
  const std::unique_ptr<Staging> staging = Must(device_->NewStaging(2 * kAll));
  const std::span<uint16_t> data = staging->data();
  Dispatch reverse_rows = {.reads = {{buffer, {kAll}, {}, {kAll}}}};
  for (int64_t row = 0; row < kRows; ++row) {
    data[row * kWidth + 5] = row;
    reverse_rows.writes.push_back({buffer, {kWidth}, {kAll - (row + 1) * kWidth}, {row * kWidth}});
  }
  ASSERT_TRUE(IsOk(device_->Run(reverse_rows, *staging)));
  for (int64_t row = 0; row < kRows; ++row) {
    ASSERT_EQ(data[kAll + row * kWidth + 5], kRows - 1 - row);
  }
}

TEST_P(DeviceContract, RefusesABlockOutOfBoundsAndDoesNothing) {
  Open();
  const BufferId x = Must(Load(Scaler("a", 2))).buffers.at("a.x");
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  const std::vector<Copy> wrong = {{x, {9}},
                                   {x, {8}, {1}},
                                   {x, {8}, {}, {57}},
                                   {x, {1}, {-1}},
                                   {x, {-1}},
                                   {x, {4, 2}, {0, 5}},
                                   {x, {1}, {kHuge}},
                                   {x, {1, 3}, {0, kHuge}},
                                   {x, {1, 1, 2}, {0, 0, 8}},
                                   {x, {1, 2}, {4, -1}},
                                   {x, {1, kHuge, kHuge}}};
  Stage(Values(8, 1));
  for (const Copy& copy : wrong) {
    EXPECT_TRUE(FailsWith(device_->Run({.writes = {{x, {8}}}, .reads = {copy}}, *staging_),
                          Reason::kInternal, "outside"));
  }
  EXPECT_TRUE(
      FailsWith(device_->Run({.zeros = {{x, {9}}}}, *staging_), Reason::kInternal, "outside"));
  EXPECT_EQ(Must(Read(x)), Values(8, 0));
  EXPECT_TRUE(IsOk(device_->Run({.reads = {{x, {8}, {}, {56}}, {x, {0}}}}, *staging_)));
  EXPECT_TRUE(FailsWith(device_->NewStaging(-1), Reason::kOutOfMemory, "-1"));
}

TEST_P(DeviceContract, RefusesPortsThatDoNotMatchTheProgram) {
  Open();
  const auto load_with = [this](const PortBinding& x) {
    ProgramSpec spec = Scaler("a", 2);
    spec.ports[0] = x;
    return Load(spec);
  };
  constexpr auto kInput = PortBinding::Direction::kInput;
  EXPECT_TRUE(FailsWith(load_with({"x", kInput, {4, 2}, "in"}), Reason::kBackendFailed, "'x'",
                        "[4, 2]", "[2, 4]"));
  EXPECT_TRUE(FailsWith(load_with({"x", kInput, {8}, "a.y"}), Reason::kInternal, "cannot share"));
  EXPECT_TRUE(FailsWith(load_with({"x", kInput, {2, 0}, "in"}), Reason::kInternal, "impossible"));
  EXPECT_TRUE(FailsWith(load_with({"y", kInput, {2, 4}, "in"}), Reason::kInternal, "of its own"));
  EXPECT_TRUE(FailsWith(Load({dir_.path() / "absent", {}}), Reason::kIoFailed, "model.mil"));
  EXPECT_EQ(device_->info().programs_loaded, 0);
}

TEST_P(DeviceContract, RefusesARuntimeThatPadsItsPorts) {
  Open(ANELM_PADDED_RUNTIME);
  EXPECT_TRUE(FailsWith(Load(Scaler("a", 2)), Reason::kBackendFailed, "dense", "[64, 2]"));
}

TEST_P(DeviceContract, TheSixteenthProgramIsRefusedUntilOneIsUnloaded) {
  Open();
  std::vector<LoadedProgram> programs(15);
  for (int i = 0; i < 15; ++i) programs[i] = Must(Load(Scaler(std::to_string(i), i + 1)));
  const ProgramSpec extra = Scaler("extra", 2);
  const absl::StatusOr<LoadedProgram> refused = Load(extra);
  EXPECT_TRUE(FailsWith(refused, Reason::kLimitExceeded, "holds 15", "budget is 15"));
  EXPECT_EQ(FaultOf(refused.status()), Fault::kNoSlot);
  EXPECT_THAT(Logged("compile"), SizeIs(15));

  for (LoadedProgram& program : programs) {
    device_->Unload(program.id);
    program = Must(Load(extra));
  }
  EXPECT_EQ(Must(Scale(programs[0], {4})), Values{8});
}

TEST_P(DeviceContract, ADeviceThatRefusesToLoadIsReportedWithBothCounts) {
  Open();
  const LoadedProgram first = Must(Load(Scaler("a", 2)));
  const ProgramSpec spec = Scaler("b", 3);
  Arm("load-error");
  const absl::StatusOr<LoadedProgram> refused = Load(spec);
  EXPECT_TRUE(FailsWith(refused, Reason::kLimitExceeded, "1 of its budget of 15", "returned 13",
                        "GetANEFModel"));
  EXPECT_EQ(FaultOf(refused.status()), Fault::kNoSlot);
  EXPECT_EQ(Must(Scale(first, {4})), Values{8});
  EXPECT_TRUE(Must(Load(spec)).reused);
}

TEST_P(DeviceContract, AFailedCompileOrExecuteLeavesTheProgramsLoaded) {
  Open();
  const LoadedProgram first = Must(Load(Scaler("a", 2)));
  Arm("execute-error");
  const absl::StatusOr<Values> failed = Scale(first, {4});
  EXPECT_TRUE(FailsWith(failed, Reason::kBackendFailed, "execute_sync returned"));
  EXPECT_EQ(FaultOf(failed.status()), Fault::kOther);

  Arm("compile-error");
  const absl::StatusOr<LoadedProgram> refused = Load(Scaler("b", 3));
  EXPECT_TRUE(FailsWith(refused, Reason::kBackendFailed, "compiler refused", "returned 11"));
  EXPECT_EQ(FaultOf(refused.status()), Fault::kCompileFailed);
  EXPECT_EQ(Must(Scale(first, {4})), Values{8});
  EXPECT_EQ(device_->generation(), 1);
}

TEST_P(DeviceContract, ReusesACompiledProgramUntilAnyOfItsFilesChanges) {
  Open();
  const ProgramSpec spec = Scaler("a", 2);
  EXPECT_FALSE(Must(Load(spec)).reused);
  Open();
  const LoadedProgram again = Must(Load(spec));
  EXPECT_TRUE(again.reused);
  EXPECT_EQ(Must(Scale(again, {4})), Values{8});
  EXPECT_THAT(Logged("compile"), SizeIs(1));

  EXPECT_EQ(Must(Scale(Must(Load(Scaler("a", 3))), {4})), Values{12});
  dir_.Write("a/weights.bin", "new");
  EXPECT_FALSE(Must(Load(spec)).reused);
  EXPECT_TRUE(Must(Load(spec)).reused);
}

TEST_P(DeviceContract, CompilesAgainWhenTheSystemHasForgottenABundle) {
  SetSimulator("STALE_BUNDLES", "1");
  Open();
  const ProgramSpec spec = Scaler("a", 2);
  device_->Unload(Must(Load(spec)).id);
  const LoadedProgram again = Must(Load(spec));
  EXPECT_FALSE(again.reused);
  EXPECT_THAT(Logged("reopen"), SizeIs(1));
  EXPECT_EQ(Must(Scale(again, {4})), Values{8});
}

TEST_P(DeviceContract, WorksWithoutAnyOptionalFunction) {
  Open(ANELM_MINIMAL_RUNTIME);
  const ProgramSpec spec = Scaler("a", 2);
  Must(Load(spec));
  const LoadedProgram again = Must(Load(spec));
  EXPECT_FALSE(again.reused);
  EXPECT_EQ(Must(Scale(again, {4})), Values{8});
  Arm("execute-error");
  EXPECT_TRUE(FailsWith(Scale(again, {4}), Reason::kBackendFailed, "execute_sync returned"));
}

TEST_P(DeviceContract, NamesAMissingLibraryOrFunction) {
  EXPECT_TRUE(FailsWith(GetParam()(dir_.path() / "absent.so"), Reason::kBackendFailed, "absent.so",
                        "ANELM_E5RT_LIBRARY"));
  EXPECT_TRUE(FailsWith(GetParam()(ANELM_INCOMPLETE_RUNTIME), Reason::kBackendFailed,
                        "lacks e5rt_e5_compiler_config_options_set_cache_bundle_location"));
}

TEST_P(DeviceContract, DispatchesAndUnloadsGoOnDuringASlowLoadWhichCanBeCancelled) {
  Open();
  const LoadedProgram first = Must(Load(Scaler("a", 2)));
  const LoadedProgram second = Must(Load(Scaler("b", 2)));
  const ProgramSpec slow = Scaler("c", 3);
  Arm("hang at=compile ms=1500");
  Cancellation cancellation;
  auto loading = std::async(std::launch::async, [&] { return device_->Load(slow, cancellation); });
  ASSERT_TRUE(FaultBegins());
  EXPECT_EQ(Must(Scale(first, {4})), Values{8});
  device_->Unload(second.id);
  EXPECT_EQ(device_->info().programs_loaded, 1);
  cancellation.Cancel();
  EXPECT_THAT(Logged("compile"), SizeIs(2)) << "something waited for the compile";
  EXPECT_TRUE(FailsWith(loading.get(), Reason::kCancelled));
  EXPECT_EQ(device_->info().programs_loaded, 1);

  // The work is kept, and the slot is not.
  EXPECT_TRUE(Must(Load(slow)).reused);
  EXPECT_THAT(Logged("load").back(), ::testing::HasSubstr(R"("live_functions":2)"));
}

TEST_P(DeviceContract, UnloadNeitherWaitsForADispatchNorBreaksIt) {
  Open();
  const LoadedProgram program = Must(Load(Scaler("a", 2)));
  Arm("hang ms=1000");
  auto running = std::async(std::launch::async, [&] { return Scale(program, {4}); });
  ASSERT_TRUE(FaultBegins());
  device_->Unload(program.id);
  EXPECT_THAT(Logged("dispatch"), SizeIs(0));
  EXPECT_EQ(Must(running.get()), Values{8});
}

TEST_P(DeviceContract, ManyThreadsLoadRunAndUnloadAtOnce) {
  Open();
  const auto churn = [this](int factor) {
    const ProgramSpec spec = Scaler(std::to_string(factor), factor);
    for (int round = 0; round < 25; ++round) {
      const std::unique_ptr<Staging> staging = Must(device_->NewStaging(1));
      const LoadedProgram program = Must(Load(spec));
      staging->data()[0] = 0x3C00;  // 1.0
      ASSERT_TRUE(IsOk(device_->Run({.writes = {{program.buffers.begin()->second, {1}}},
                                     .programs = {program.id},
                                     .reads = {{program.buffers.rbegin()->second, {1}}}},
                                    *staging)));
      EXPECT_EQ(HalfToFloat(staging->data()[0]), factor);
      device_->Unload(program.id);
    }
  };
  std::vector<std::future<void>> threads;
  for (const int factor : {2, 3, 4, 5}) {
    threads.push_back(std::async(std::launch::async, churn, factor));
  }
  for (std::future<void>& thread : threads) thread.get();
  EXPECT_EQ(device_->info().programs_loaded, 0);
}

}  // namespace
}  // namespace anelmd::ane
