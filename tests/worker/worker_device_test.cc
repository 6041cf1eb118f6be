#include "daemon/worker/worker_device.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>

#include "daemon/worker/protocol.h"
#include "tests/backend/ane/device/fixture.h"

namespace anelmd::ane {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;
using test::FailsWith;
using test::Must;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using worker::OpenWorkerDevice;

absl::StatusOr<std::unique_ptr<Device>> OpenInWorker(const std::filesystem::path& library) {
  return OpenWorkerDevice({.library = library, .program = ANELM_WORKER});
}

INSTANTIATE_TEST_SUITE_P(InWorker, DeviceContract, ::testing::Values(OpenInWorker));

template <typename Result, typename... Words>
::testing::AssertionResult IsLost(const Result& result, const Words&... words) {
  if (FaultOf(result.status()) == Fault::kLost) {
    return FailsWith(result, Reason::kBackendFailed, words...);
  }
  return ::testing::AssertionFailure() << "not a loss: " << result.status();
}

bool Exists(pid_t pid) { return kill(pid, 0) == 0; }

// An orphan stays a zombie where the first process reaps none, as in some containers.
bool Runs(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), stat);
  return Exists(pid) && stat.find(") Z ") == std::string::npos;
}

class WorkerTest : public DeviceFixture {
 protected:
  WorkerTest() { SetPause(milliseconds(200)); }

  void SetPause(milliseconds pause) {
    options_.compile_pause = pause;
    SetSimulator("COMPILE_PAUSE_MS", std::to_string(pause.count()));
  }

  void Open() { Use(OpenWorkerDevice(options_)); }

  absl::StatusOr<LoadedProgram> LoadNotingPauses(const ProgramSpec& spec) {
    return device_->Load(spec, Cancellation(),
                         [this](milliseconds pause) { pauses_.push_back(pause); });
  }

  // The process that wrote the last log line of this kind.
  [[nodiscard]] pid_t PidOf(const std::string& kind) const {
    const std::string line = Logged(kind).back();
    return std::stoi(line.substr(line.find(R"("pid":)") + 6));
  }

  void ExpectANewWorkerServes() {
    EXPECT_EQ(device_->generation(), 2);
    EXPECT_EQ(device_->info().programs_loaded, 0);
    const LoadedProgram program = Must(LoadNotingPauses(Scaler("new", 5)));
    EXPECT_EQ(program.generation, 2);
    EXPECT_EQ(Must(Scale(program, {4})), Values{20});
  }

  // Puts a shell script in the worker's place.
  void Script(const std::string& commands) {
    options_.program = dir_.Write("script", "#!/bin/sh\n" + commands + "\n");
    std::filesystem::permissions(options_.program, std::filesystem::perms::owner_all);
  }

  // A script's command to send `message` on the socket `fd`.
  std::string Says(const std::string& message, int fd = worker::kControlFd) {
    const uint64_t length = message.size();
    const std::string frame = std::string(reinterpret_cast<const char*>(&length), 8) + message;
    const std::string file = dir_.Write(fmt::format("message{}", ++messages_), frame);
    return fmt::format("cat {} >&{}\n", file, fd);
  }

  worker::WorkerOptions options_ = {.library = ANELM_SIMULATOR, .program = ANELM_WORKER};
  std::vector<milliseconds> pauses_;
  int messages_ = 0;
};

struct FatalFault {
  const char* name;
  const char* at_execute;
  const char* at_load;
};

class FatalFaultTest : public WorkerTest, public ::testing::WithParamInterface<FatalFault> {};

INSTANTIATE_TEST_SUITE_P(Each, FatalFaultTest,
                         ::testing::Values(FatalFault{"throw", "threw: E5RT::E5RTError",
                                                      "threw: E5RT::E5RTError"},
                                           FatalFault{"abort", "SIGABRT", "SIGABRT"},
                                           FatalFault{"hang", "finish a dispatch within 0.3 s",
                                                      "finish a compile within 2 s"}),
                         [](const auto& info) { return info.param.name; });

TEST_P(FatalFaultTest, InADispatchLosesEveryProgramAndTheNextLoadStartsANewWorker) {
  options_.run_timeout = milliseconds(300);
  Open();
  const LoadedProgram first = Must(Load(Scaler("a", 2)));
  const LoadedProgram second = Must(Load(Scaler("b", 3)));
  Must(Scale(first, {1}));
  Arm(GetParam().name);
  EXPECT_TRUE(IsLost(Scale(first, {1}), GetParam().at_execute));
  EXPECT_FALSE(Exists(PidOf("fault")));
  EXPECT_TRUE(IsLost(Scale(second, {1}), GetParam().at_execute));

  ExpectANewWorkerServes();
  EXPECT_THAT(pauses_, IsEmpty());
  EXPECT_TRUE(IsLost(Scale(first, {1}), "replaced"));
  EXPECT_TRUE(IsLost(Read(first.buffers.at("a.x")), "replaced"));
  device_->Unload(first.id);
  EXPECT_EQ(device_->info().programs_loaded, 1);
}

TEST_P(FatalFaultTest, InACompileLosesEveryProgramAndTheNextWorkerPausesFirst) {
  options_.load_timeout = milliseconds(2000);
  Open();
  const LoadedProgram first = Must(Load(Scaler("a", 2)));
  Arm(std::string(GetParam().name) + " at=compile");
  const auto start = steady_clock::now();
  EXPECT_TRUE(IsLost(Load(Scaler("b", 3)), GetParam().at_load));
  EXPECT_FALSE(Exists(PidOf("fault")));
  EXPECT_TRUE(IsLost(Scale(first, {1})));
  ExpectANewWorkerServes();
  EXPECT_GE(steady_clock::now() - start, options_.compile_pause);
}

TEST_F(WorkerTest, AWorkerKilledWhileIdleIsNoticedAndReapedUnasked) {
  Open();
  const LoadedProgram program = Must(Load(Scaler("a", 2)));
  const pid_t pid = PidOf("load");
  kill(pid, SIGKILL);
  EXPECT_TRUE(Eventually([&] { return device_->generation() == 2 && !Exists(pid); }));
  EXPECT_TRUE(IsLost(Scale(program, {1}), "SIGKILL"));
  ExpectANewWorkerServes();
}

TEST_F(WorkerTest, ABundleThatCrashedAWorkerIsNotOpenedAgain) {
  Open();
  const ProgramSpec spec = Scaler("a", 2);
  Must(Load(spec));
  Arm("abort at=load");
  EXPECT_TRUE(IsLost(Load(spec), "SIGABRT"));
  EXPECT_FALSE(Must(Load(spec)).reused);
}

TEST_F(WorkerTest, EachProgramsFirstDispatchMayBeSlow) {
  options_.run_timeout = milliseconds(100);
  Open();
  Arm("slow-first-call ms=300 always");
  EXPECT_EQ(Must(Scale(Must(Load(Scaler("a", 2))), {4})), Values{8});
  EXPECT_EQ(Must(Scale(Must(Load(Scaler("b", 3))), {4})), Values{12});
  EXPECT_THAT(Logged("fault"), SizeIs(2));
}

TEST_F(WorkerTest, TheLoadAfterAFailedCompileWaitsAndSaysSo) {
  SetPause(milliseconds(1000));
  Open();
  const ProgramSpec spec = Scaler("a", 2);
  Arm("compile-error");
  EXPECT_EQ(FaultOf(Load(spec).status()), Fault::kCompileFailed);
  // The simulator logs a violation if this comes too soon.
  EXPECT_EQ(Must(Scale(Must(LoadNotingPauses(spec)), {4})), Values{8});
  Must(LoadNotingPauses(Scaler("b", 2)));
  EXPECT_THAT(pauses_, ElementsAre(::testing::Le(milliseconds(1000))));
}

TEST_F(WorkerTest, ThePauseIsFifteenSecondsOutlivesTheWorkerAndCanBeCancelled) {
  SetPause(worker::WorkerOptions().compile_pause);
  Open();
  const LoadedProgram first = Must(Load(Scaler("a", 2)));
  const ProgramSpec spec = Scaler("b", 2);
  Arm("compile-error\nabort");
  EXPECT_EQ(FaultOf(Load(spec).status()), Fault::kCompileFailed);
  EXPECT_TRUE(IsLost(Scale(first, {1})));

  Cancellation cancellation;
  std::promise<milliseconds> told;
  auto loading = std::async(std::launch::async, [&] {
    return device_->Load(spec, cancellation, [&](milliseconds pause) { told.set_value(pause); });
  });
  EXPECT_NEAR(told.get_future().get().count(), 12'500, 2'500);
  cancellation.Cancel();
  EXPECT_EQ(loading.wait_for(std::chrono::seconds(5)), std::future_status::ready);
  EXPECT_TRUE(FailsWith(loading.get(), Reason::kCancelled));
}

TEST_F(WorkerTest, ACancelledLoadReturnsWhileItsCompileHangsAndTheNextEndsTheHang) {
  options_.load_timeout = milliseconds(2000);
  Open();
  const ProgramSpec spec = Scaler("a", 2);
  Arm("hang at=compile");
  Cancellation cancellation;
  auto loading = std::async(std::launch::async, [&] { return device_->Load(spec, cancellation); });
  ASSERT_TRUE(FaultBegins());
  cancellation.Cancel();
  EXPECT_TRUE(FailsWith(loading.get(), Reason::kCancelled));
  EXPECT_EQ(device_->generation(), 1);
  EXPECT_EQ(Must(Load(spec)).generation, 2);
}

TEST_F(WorkerTest, WorkersThatKeepDyingAreStartedEverMoreSlowly) {
  options_.restart_pause = milliseconds(100);
  Open();
  const ProgramSpec spec = Scaler("a", 2);
  Arm("abort always");
  const auto start = steady_clock::now();
  for (int life = 0; life < 5; ++life) EXPECT_TRUE(IsLost(Scale(Must(Load(spec)), {1})));
  EXPECT_GE(steady_clock::now() - start, milliseconds(100 + 200 + 400));
}

TEST_F(WorkerTest, ThePauseBeforeANewWorkerStopsGrowing) {
  options_.restart_pause = milliseconds(50);
  Open();
  const ProgramSpec spec = Scaler("a", 2);
  Arm("abort always");
  const auto on_pause = [](milliseconds left) { EXPECT_LE(left, milliseconds(400)); };
  for (int life = 0; life < 8; ++life) {
    EXPECT_TRUE(IsLost(Scale(Must(device_->Load(spec, Cancellation(), on_pause)), {1})));
  }
}

TEST_F(WorkerTest, ClosingTheDeviceEndsAWorkerThatHangs) {
  Open();
  const ProgramSpec spec = Scaler("a", 2);
  Arm("hang at=compile");
  Cancellation cancellation;
  auto loading = std::async(std::launch::async, [&] { return device_->Load(spec, cancellation); });
  ASSERT_TRUE(FaultBegins());
  cancellation.Cancel();
  loading.wait();
  staging_.reset();
  device_.reset();
  EXPECT_FALSE(Exists(PidOf("fault")));
}

TEST_F(WorkerTest, NoWorkerOutlivesADaemonThatIsKilledWhileItHangs) {
  const ProgramSpec spec = Scaler("a", 2);
  for (const char* fault : {"hang at=compile", "hang at=execute"}) {
    dir_.Write("log", "");
    Arm(fault);
    const pid_t daemon = fork();
    ASSERT_GE(daemon, 0);
    if (daemon == 0) {
      Open();
      Scale(Must(Load(spec)), {1}).IgnoreError();
      _exit(1);
    }
    const bool hanging = FaultBegins() && Runs(PidOf("fault"));
    kill(daemon, SIGKILL);
    waitpid(daemon, nullptr, 0);
    ASSERT_TRUE(hanging) << fault;
    const pid_t orphan = PidOf("fault");
    if (!Eventually([&] { return !Runs(orphan); })) {
      kill(orphan, SIGKILL);
      FAIL() << fault;
    }
  }
}

TEST_F(WorkerTest, IsFoundBesideTheDaemonOrInLibexec) {
  const std::filesystem::path daemon = dir_.path() / "bin/anelmd";
  EXPECT_TRUE(FailsWith(worker::FindWorker(daemon), Reason::kBackendFailed, "/bin", "/libexec",
                        "reinstall"));
  const std::filesystem::path installed = dir_.Write("libexec/anelm-worker", "");
  EXPECT_EQ(Must(worker::FindWorker(daemon)), installed);
  const std::filesystem::path beside = dir_.Write("bin/anelm-worker", "");
  EXPECT_EQ(Must(worker::FindWorker(daemon)), beside);
}

TEST_F(WorkerTest, AWorkerThatCannotStartIsExplained) {
  const auto fails_with = [this](const auto&... words) {
    return FailsWith(OpenWorkerDevice(options_), Reason::kBackendFailed, "cannot start", words...);
  };
  options_.program = dir_.path() / "absent";
  EXPECT_TRUE(fails_with("absent", "No such file"));

  Script(fmt::format("exec '{}' protocol-0 library 1", ANELM_WORKER));
  EXPECT_TRUE(fails_with("exited with status 2", "restart anelmd"));

  Script("exec sleep 60");
  options_.start_timeout = milliseconds(100);
  EXPECT_TRUE(fails_with("did not start within 0.1 s"));
}

TEST_F(WorkerTest, TheEndOfAWorkersOutputIsQuotedOnOneShortLine) {
  Script(R"(seq 200000 >&2; printf 'last\n\033words\377\n' >&2; exit 7)");
  const auto failed = OpenWorkerDevice(options_);
  EXPECT_TRUE(FailsWith(failed, Reason::kBackendFailed, "status 7", "200000 last words?"));
  EXPECT_LT(MessageOf(failed.status()).size(), 1500);
}

TEST_F(WorkerTest, AWorkerThatSendsNonsenseIsStopped) {
  const std::string greets = Says(worker::Encode(worker::Greeting{}));
  const std::string awaits_a_request = "head -c 1 <&3 >/dev/null\n";
  const std::string idles = "exec sleep 60";

  Script("printf 'a text that is no length' >&3\n" + idles);
  EXPECT_TRUE(FailsWith(OpenWorkerDevice(options_), Reason::kBackendFailed, "malformed"));

  const worker::LoadReply without_buffers = {absl::OkStatus(), {ProgramId{uint64_t{1} << 32}}};
  Script(greets + awaits_a_request + Says(worker::Encode(without_buffers)) + idles);
  Open();
  EXPECT_TRUE(IsLost(Load(Scaler("a", 2)), "malformed"));

  Script(Says("junk", worker::kRunFd) + greets + idles);
  Open();
  const absl::Status ran = device_->Run({}, *staging_);
  EXPECT_TRUE(FailsWith(ran, Reason::kBackendFailed, "malformed"));
  EXPECT_EQ(FaultOf(ran), Fault::kLost);
}

}  // namespace
}  // namespace anelmd::ane
