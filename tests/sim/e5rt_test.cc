#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <fstream>
#include <future>
#include <thread>

#include "tests/sim/control/file_lock.h"
#include "tests/sim/e5rt_fixture.h"

namespace sim::test {
namespace {

namespace fs = std::filesystem;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const Floats kSwapped = {2, 2, 4, 6};

// out = x * mask + 1, after the statements in `more`.
std::string Counter(const std::string& more = "", const Shape& shape = {2, 2}) {
  return Mil({{"x", shape}, {"mask", shape}},
             more + Let("kept", Tensor(shape), "mul(x = x, y = mask)") +
                 Let("out", Tensor(shape), "add(x = kept, y = fp16(1))"));
}

fs::path FindBundle(const fs::path& cache) {
  for (const auto& entry :
       fs::recursive_directory_iterator(cache / "com.apple.e5rt.e5bundlecache")) {
    if (entry.path().filename() == "H13.bundle") return entry.path().parent_path();
  }
  return {};
}

// The child of a death test starts afresh, since a forked one may not call the library. It uses
// the parent's log and faults, and must remove its own folder before it dies.
class E5rtDeathTest : public E5rt {
 protected:
  E5rtDeathTest() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    if (const char* parent = std::getenv("ANELM_SIM_PARENT")) {
      Set("LOG", fs::path(parent) / "log");
      Set("FAULTS", fs::path(parent) / "faults");
    } else {
      Set("PARENT", dir_.path());
    }
  }

  // For the child: loads a program, then removes its folder.
  Loaded ReadyToDie() {
    Loaded loaded = Ready();
    fs::remove_all(dir_.path());
    return loaded;
  }
};

TEST_F(E5rt, TheDocumentedCallOrderRunsCleanly) {
  EXPECT_EQ(Result(Ready()), kSwapped);
  EXPECT_THAT(Violations(), IsEmpty());
  EXPECT_THAT(Logged("non_finite", "rule"), IsEmpty());
}

TEST_F(E5rt, TheChipIsASetting) {
  const auto brand = Symbol<decltype(anelm_sim_chip)>("anelm_sim_chip");
  const std::string wide = Counter("", {20000});
  void* library = nullptr;
  EXPECT_STREQ(brand(), "Apple M1");
  EXPECT_EQ(TryCompile(wide, &library), 11);
  Set("CHIP", "m4");
  Set("COMPILE_PAUSE_MS", "0");
  EXPECT_STREQ(brand(), "Apple M4");
  Compile(wide);
  EXPECT_THAT(Violations(), ElementsAre(15));
}

TEST_F(E5rt, Rule1OptionalFunctionsCanBeAbsentOrFail) {
  void* minimal = dlopen(ANELM_LIBRARY_DIR "/libe5rt_sim_minimal.so", RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(minimal, nullptr);
  EXPECT_NE(dlsym(minimal, "e5rt_execution_stream_execute_sync"), nullptr);
  EXPECT_EQ(dlsym(minimal, "e5rt_execution_stream_reset"), nullptr);
  const Loaded loaded = Ready();
  Set("HIDE", "e5rt_get_last_error_message,e5rt_execution_stream_reset");
  EXPECT_EQ(E5RT(execution_stream_reset)(loaded.stream), 2);
  EXPECT_EQ(E5RT(get_last_error_message)(), nullptr);
  EXPECT_EQ(E5RT(execution_stream_set_quality_of_service)(loaded.stream, 0x21), 0);
  EXPECT_THAT(Violations(), IsEmpty());
}

TEST_F(E5rt, APortDescribesItsDenseLayout) {
  const Loaded loaded = Load(Compile(Counter("", {1, 4})));
  void* description = nullptr;
  Ok(E5RT(io_port_retain_tensor_desc)(loaded.ports.at("out"), &description));
  Own(description, E5RT(tensor_desc_release));
  uint64_t facts[6] = {};
  Ok(E5RT(tensor_desc_get_rank)(description, &facts[0]));
  Ok(E5RT(tensor_desc_get_size)(description, &facts[1]));
  Ok(E5RT(tensor_desc_get_dimension_length)(description, 1, &facts[2]));
  Ok(E5RT(tensor_desc_get_dimension_stride)(description, 0, &facts[3]));
  Ok(E5RT(tensor_desc_get_dimension_stride)(description, 1, &facts[4]));
  Ok(E5RT(buffer_object_get_size)(Allocate(10), &facts[5]));
  EXPECT_THAT(facts, ElementsAre(2, 8, 4, 8, 2, 10));
  EXPECT_EQ(E5RT(tensor_desc_get_dimension_length)(description, 2, facts), 4);
}

TEST_F(E5rt, Rule2HandlesAreTypedAndReleasedOnce) {
  Loaded loaded = Ready();
  EXPECT_EQ(E5RT(execution_stream_execute_sync)(nullptr), 1);
  EXPECT_EQ(E5RT(execution_stream_execute_sync)(loaded.operation), 1);
  EXPECT_EQ(E5RT(execution_stream_release)(static_cast<void**>(loaded.stream)), 1);
  EXPECT_THAT(E5RT(get_last_error_message)(), HasSubstr("address"));
  EXPECT_EQ(Release(loaded.stream), 0);
  EXPECT_EQ(Execute(loaded), 1);
  EXPECT_EQ(E5RT(execution_stream_release)(&loaded.stream), 1);
  EXPECT_THAT(Violations(), ElementsAre(2, 2, 2, 2, 2));
}

TEST_F(E5rtDeathTest, Rule2LeaksAreReportedAtExit) {
  const auto leak = [&] {
    fs::remove_all(dir_.path());
    void* streams[3];
    for (void*& stream : streams) Ok(E5RT(execution_stream_create)(&stream));
    std::exit(E5RT(execution_stream_release)(&streams[0]));
  };
  EXPECT_EXIT(leak(), ::testing::ExitedWithCode(0), "");
  EXPECT_THAT(Logged<std::string>("leak", "handle"), ElementsAre("stream"));
  EXPECT_THAT(Logged("leak", "count"), ElementsAre(2));
}

TEST_F(E5rt, Rule3OnlyKnownValuesAreAccepted) {
  void* library = Compile();
  const Loaded loaded = Load(library);
  void* options = nullptr;
  void* out = nullptr;
  Ok(E5RT(e5_compiler_options_create)(&options));
  Own(options, E5RT(e5_compiler_options_release));
  EXPECT_EQ(E5RT(e5_compiler_options_set_compute_device_types_mask)(options, 0x5), 1);
  EXPECT_EQ(E5RT(e5_compiler_options_set_segmenter)(options, "linear"), 1);
  EXPECT_EQ(E5RT(buffer_object_alloc)(&out, 8, 3), 1);
  EXPECT_EQ(E5RT(program_library_retain_program_function)(library, "other", &out), 1);
  EXPECT_EQ(E5RT(execution_stream_operation_retain_input_port)(loaded.operation, "out", &out), 1);
  EXPECT_THAT(Violations(), ElementsAre(3, 3, 3, 3, 3));
}

TEST_F(E5rtDeathTest, Rule3NoBufferComesBeforeTheFirstOperation) {
  const auto allocate = [&] {
    fs::remove_all(dir_.path());
    void* buffer = nullptr;
    std::exit(E5RT(buffer_object_alloc)(&buffer, 8, 0));
  };
  EXPECT_EXIT(allocate(), ::testing::ExitedWithCode(2), "rule 3");
}

TEST_F(E5rt, Rule4BuffersArePoisonedAndWatched) {
  const Loaded loaded = Ready();
  EXPECT_TRUE(std::isnan(FromHalf(Data(Allocate(8))[3])));
  Data(loaded.buffers.at("x"))[4] = 0;
  EXPECT_EQ(Result(loaded), kSwapped);
  EXPECT_THAT(Violations(), ElementsAre(4));
}

TEST_F(E5rtDeathTest, Rule4AGuardPageFollowsEachBuffer) {
  const auto overrun = [&] {
    ReadyToDie();
    std::signal(SIGSEGV, SIG_DFL);  // or a sanitizer would report it
    const int64_t page = sysconf(_SC_PAGESIZE);
    static_cast<volatile Half*>(Data(Allocate(page)))[page / 2] = 0;
  };
  EXPECT_DEATH(overrun(), "");
}

TEST_F(E5rt, Rule5BindingsAreCompleteAndFixedAtEncode) {
  Loaded loaded = Load(Compile());
  EXPECT_EQ(Bind(loaded, "x", Allocate(7)), 1);
  EXPECT_EQ(Execute(loaded), 2);
  void* unbound = nullptr;
  Ok(TryLoad(Compile(), &unbound));
  EXPECT_EQ(E5RT(execution_stream_encode_operation)(loaded.stream, unbound), 2);
  Ok(Encode(loaded));
  EXPECT_EQ(Encode(loaded), 2);
  EXPECT_EQ(Bind(loaded, "x", loaded.buffers["mask"]), 2);
  EXPECT_THAT(Violations(), ElementsAre(5, 5, 5, 5, 5));

  Ok(E5RT(execution_stream_reset)(loaded.stream));
  Ok(Bind(loaded, "x", loaded.buffers["mask"]));
  Ok(Release(loaded.buffers["x"]));
  Ok(E5RT(execution_stream_operation_prepare_op_for_encode)(loaded.operation));
  Ok(Encode(loaded));
  Write(loaded.buffers["mask"], {1, 2, 3, 4});
  EXPECT_THAT(Result(loaded), ElementsAre(3, 4, 7, 10));
}

TEST_F(E5rtDeathTest, Rule6MisusingAnEncodedOperationIsFatal) {
  EXPECT_DEATH(E5RT(execution_stream_operation_prepare_op_for_encode)(ReadyToDie().operation),
               "prepared without a reset");
  EXPECT_DEATH(Release(ReadyToDie().operation), "operation was released");
  EXPECT_DEATH(Release(ReadyToDie().buffers["x"]), "buffer was released");
  EXPECT_THAT(Violations(), ElementsAre(6, 6, 6));
}

TEST_F(E5rt, Rule7AForkedChildMayNotCall) {
  const Loaded loaded = Ready();
  const pid_t child = fork();
  if (child == 0) _exit(Execute(loaded));
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), 2);
  EXPECT_THAT(Violations(), ElementsAre(7));
}

TEST_F(E5rtDeathTest, Rule7CallsOnAStreamMayNotOverlap) {
  Arm("hang");
  const auto overlap = [&] {
    const Loaded loaded = ReadyToDie();
    // Whichever call comes first hangs, and the other ends the process.
    std::thread([&] { _exit(Execute(loaded)); }).detach();
    _exit(Execute(loaded));
  };
  EXPECT_EXIT(overlap(), ::testing::ExitedWithCode(2), "rule 7");
}

TEST_F(E5rt, Rule8FifteenFunctionsFit) {
  void* first = Compile();
  Ok(TryLoad(first));
  for (int i = 1; i < 15; ++i) Ok(TryLoad(Compile()));
  EXPECT_EQ(TryLoad(first), 0);
  EXPECT_EQ(TryLoad(Compile()), 13);
  EXPECT_THAT(E5RT(get_last_error_message)(), HasSubstr("GetANEFModel"));
  EXPECT_THAT(Violations(), ElementsAre(8));
}

TEST_F(E5rt, Rule8AStreamHoldsTheSlotOfWhatItEncoded) {
  Set("MAX_FUNCTIONS", "1");
  Ok(Release(Load(Compile()).operation));
  const Loaded loaded = Ready();
  Ok(E5RT(execution_stream_reset)(loaded.stream));
  Ok(Release(loaded.operation));
  EXPECT_EQ(TryLoad(Compile()), 13);
  Ok(Release(loaded.stream));
  EXPECT_EQ(TryLoad(Compile()), 0);
}

TEST_F(E5rtDeathTest, Rule9AFailedCompileIsRememberedByOtherProcesses) {
  Set("CLOCK", dir_.Write("clock", "1000"));
  Arm("compile-error");
  const auto fail = [&] {
    void* library = nullptr;
    const int32_t status = TryCompile(SwapProgram(), &library);
    fs::remove_all(dir_.path());
    _exit(status);
  };
  EXPECT_EXIT(fail(), ::testing::ExitedWithCode(11), "");
  dir_.Write("clock", "15999");
  Compile();
  EXPECT_THAT(Violations(), ElementsAre(9));
  dir_.Write("clock", "16000");
  Compile();
  EXPECT_THAT(Violations(), ElementsAre(9));
}

TEST_F(E5rt, Rule9CompilesInOneCacheMayNotOverlap) {
  std::future<void*> compile;
  {
    const FileLock other_compile(dir_.path());
    other_compile.Wait();
    compile = std::async(std::launch::async, [&] { return Compile(); });
    while (Violations().empty() &&
           compile.wait_for(std::chrono::milliseconds(1)) == std::future_status::timeout) {
    }
  }
  EXPECT_NE(compile.get(), nullptr);
  EXPECT_THAT(Violations(), ElementsAre(9));
}

TEST_F(E5rt, Rule10ABundleKeepsTheWeightsThatWereCompiled) {
  void* library = Compile();
  dir_.Write("weights.bin", WeightFile({9, 9, 9, 9}));
  EXPECT_EQ(Result(Ready(library)), kSwapped);
  const fs::path bundle = FindBundle(dir_.path());
  EXPECT_TRUE(fs::exists(bundle / "H13.bundle/main/main_ane/model.anehash"));
  Ok(E5RT(program_library_create)(&library, bundle.c_str()));
  EXPECT_EQ(Result(Ready(Own(library, E5RT(program_library_release)))), kSwapped);
  fs::resize_file(bundle / "H13.bundle/H13.e5", 4);
  EXPECT_EQ(E5RT(program_library_create)(&library, bundle.c_str()), 1);
}

TEST_F(E5rt, Rule10StaleBundlesFailAtLoadUntilRecompiled) {
  Set("STALE_BUNDLES", "1");
  EXPECT_EQ(TryLoad(Compile(SwapProgram(), /*force=*/false)), 0);
  void* library = nullptr;
  Ok(E5RT(program_library_create)(&library, FindBundle(dir_.path()).c_str()));
  EXPECT_EQ(TryLoad(Own(library, E5RT(program_library_release))), 13);
  EXPECT_EQ(TryLoad(Compile(SwapProgram(), /*force=*/false)), 13);
  EXPECT_EQ(TryLoad(Compile()), 0);
  EXPECT_THAT(Violations(), IsEmpty());
}

TEST_F(E5rt, Rule11FaultsCountDownAndAreNotViolations) {
  const Loaded loaded = Ready();
  Arm("# a comment\r\nexecute-error after=2 times=2\r\n\r\nload-error always\nabort "
      "path=elsewhere\n");
  std::vector<int32_t> statuses(5);
  for (int32_t& status : statuses) status = Execute(loaded);
  EXPECT_THAT(statuses, ElementsAre(0, 0, 2, 2, 0));
  EXPECT_EQ(TryLoad(Compile()), 13);
  EXPECT_EQ(TryLoad(Compile()), 13);
  Arm("throw path=model.mil");
  EXPECT_THROW(Execute(loaded), std::runtime_error);
  EXPECT_EQ(Result(loaded), kSwapped);
  EXPECT_THAT(Logged<std::string>("fault", "at"),
              ElementsAre("execute", "execute", "load", "load", "execute"));
  EXPECT_THAT(Violations(), IsEmpty());
}

TEST_F(E5rtDeathTest, Rule11AnAbortIsSpentAcrossProcesses) {
  Arm("abort");
  EXPECT_EXIT(Execute(ReadyToDie()), ::testing::KilledBySignal(SIGABRT), "");
  EXPECT_EQ(Result(Ready()), kSwapped);
}

TEST_F(E5rtDeathTest, Rule11AMisspeltFaultIsNotIgnored) {
  const auto execute = [&] {
    const Loaded loaded = ReadyToDie();
    std::ofstream(std::getenv("ANELM_SIM_FAULTS")) << "abort afer=2";
    Execute(loaded);
  };
  EXPECT_DEATH(execute(), "takes no 'afer=2'");
}

TEST_F(E5rt, Rule11OnlyAnOperationsFirstCallIsSlow) {
  const Loaded loaded = Ready();
  Arm("slow-first-call always ms=20");
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(Result(loaded), kSwapped);
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(20));
  EXPECT_EQ(Result(loaded), kSwapped);
  EXPECT_THAT(Logged<std::string>("fault", "fault"), ElementsAre("slow-first-call"));
}

TEST_F(E5rt, Rule11AShiftedMaskAndAnOverflowReturnSuccess) {
  const Loaded loaded = Ready();
  Write(loaded.buffers.at("mask"), {100, 0, 0, 200});
  Arm("shift-mask\noverflow after=1 row=1");
  EXPECT_THAT(Result(loaded), ElementsAre(2, 102, 204, 6));
  EXPECT_THAT(Result(loaded), ElementsAre(102, 2, INFINITY, INFINITY));
  EXPECT_THAT(Result(loaded), ElementsAre(102, 2, 4, 206));
  EXPECT_THAT(Logged<std::string>("non_finite", "variable"), ElementsAre("p", "out"));
}

TEST_F(E5rt, Rule11MisreadWeightsStayInTheirProgram) {
  Arm("wrong-offset");
  const Loaded corrupt = Ready();
  EXPECT_EQ(Result(Ready()), kSwapped);
  EXPECT_NE(Result(corrupt), kSwapped);
}

TEST_F(E5rt, Rules12And25AnAliasedCacheIsResidentAndCounted) {
  Loaded loaded = Load(Compile(Counter()));
  Ok(Bind(loaded, "x", loaded.buffers["out"]));
  Ok(Release(loaded.buffers["x"]));
  Ok(Encode(loaded));
  Write(loaded.buffers["mask"], {0, 1, 2, 3});
  EXPECT_THAT(Result(loaded), Each(1));
  EXPECT_THAT(Result(loaded), ElementsAre(1, 2, 3, 4));
  Result(Ready());
  EXPECT_THAT(Logged("dispatch", "cache_bytes"), ElementsAre(8, 8, 0));
  EXPECT_THAT(Logged("dispatch", "weight_bytes"), ElementsAre(0, 0, 8));
  const std::vector<int> counts = Logged("dispatch", "dispatches");
  EXPECT_EQ(counts.back() - counts.front(), 2);
  EXPECT_THAT(Violations(), IsEmpty());
}

TEST_F(E5rt, Rule12OtherAliasesAreRefused) {
  for (const std::string& mil :
       {SwapProgram(), Counter(Let("peek", Tensor({2, 2}), "silu(x = x)"))}) {
    Loaded loaded = Load(Compile(mil));
    Ok(Bind(loaded, "x", loaded.buffers["out"]));
    EXPECT_EQ(Encode(loaded), 2);
  }
  EXPECT_THAT(Violations(), ElementsAre(12, 12));
}

TEST_F(E5rt, Rule12ProgramsShareBuffersOfEqualShape) {
  const Loaded first = Ready();
  const Loaded second = Load(Compile());
  Ok(Bind(second, "x", first.buffers.at("out")));
  Ok(Encode(second));
  Result(first);
  EXPECT_THAT(Result(second), ElementsAre(2, 4, 6, 8));
  const Loaded flat = Load(Compile(Counter("", {1, 4})));
  Ok(Bind(flat, "x", first.buffers.at("out")));
  EXPECT_EQ(Encode(flat), 2);
  EXPECT_THAT(Violations(), ElementsAre(12));
  Ok(Release(second.stream));
}

}  // namespace
}  // namespace sim::test
