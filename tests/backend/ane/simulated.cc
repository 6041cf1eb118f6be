#include "tests/backend/ane/simulated.h"

#include <cstdlib>
#include <sstream>

#include "daemon/backend/ane/device/e5rt_device.h"
#include "daemon/base/units.h"
#include "daemon/worker/worker_device.h"
#include "tests/support/status_matchers.h"

namespace anelmd::ane {
namespace {

constexpr int kCompilePauseMs = 20;

}  // namespace

Simulated::Simulated(Chip chip) : chip_(chip) {
  setenv("ANELM_SIM_CHIP", fmt::format("m{}", static_cast<int>(chip) + 1).c_str(), 1);
  setenv("ANELM_SIM_LOG", (dir_.path() / "log").c_str(), 1);
  setenv("ANELM_SIM_FAULTS", (dir_.path() / "faults").c_str(), 1);
  setenv("ANELM_SIM_COMPILE_PAUSE_MS", std::to_string(kCompilePauseMs).c_str(), 1);
  dir_.Write("log", "");
}

Simulated::~Simulated() {
  EXPECT_EQ(Count("violation"), 0);
  EXPECT_EQ(Count("non_finite") > 0, overflow_injected_);
  for (const char* name :
       {"ANELM_SIM_CHIP", "ANELM_SIM_LOG", "ANELM_SIM_FAULTS", "ANELM_SIM_COMPILE_PAUSE_MS"}) {
    unsetenv(name);
  }
}

std::shared_ptr<Device> Simulated::InProcess() {
  return test::Must(OpenE5rtDevice(ANELM_SIMULATOR));
}

std::shared_ptr<Device> Simulated::InWorker(std::chrono::milliseconds run_timeout) {
  return test::Must(
      worker::OpenWorkerDevice({.library = ANELM_SIMULATOR,
                                .program = ANELM_WORKER,
                                .run_timeout = run_timeout,
                                .compile_pause = std::chrono::milliseconds(2 * kCompilePauseMs),
                                .restart_pause = std::chrono::milliseconds(1)}));
}

absl::StatusOr<std::unique_ptr<AneBackend>> Simulated::Create(std::shared_ptr<Device> device,
                                                              const test::TinyModel& model,
                                                              Form form, KvLedger& ledger,
                                                              std::vector<Shape> ladder,
                                                              const ProgressCallback& progress) {
  const Cancellation never;
  const Compiler compiler = test::Must(
      Compiler::Create(model.spec, model.weights, chip_, WeightFormat::kFp16, {}, never));
  if (ladder.empty()) ladder = compiler.Ladder(form, kProgramBudget, kGiB);
  static int roots = 0;
  return AneBackend::Create(std::move(device), model.spec, compiler,
                            {form, std::move(ladder), dir_.path() / std::to_string(++roots)},
                            ledger, progress, never);
}

void Simulated::Arm(std::string_view faults) {
  overflow_injected_ = overflow_injected_ || faults.starts_with("overflow");
  dir_.Write("faults", faults);
}

int Simulated::Count(std::string_view kind, std::string_view text) const {
  const std::string start = fmt::format(R"({{"kind":"{}")", kind);
  std::istringstream log(test::Slurp(dir_.path() / "log"));
  int count = 0;
  for (std::string line; std::getline(log, line);) {
    if (line.starts_with(start) && line.find(text) != std::string::npos) ++count;
  }
  return count;
}

}  // namespace anelmd::ane
