#include "daemon/worker/worker_device.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>

#include "daemon/backend/ane/device/e5rt_device.h"
#include "daemon/worker/worker_process.h"

namespace anelmd::worker {
namespace {

constexpr std::chrono::minutes kHealthyLife(1);
// Requests wait through each pause, and may meet several.
constexpr int kMaxDoublings = 3;

// Holds one worker after another, and decides when the next may start or compile.
class WorkerDevice : public ane::Device {
 public:
  WorkerDevice(WorkerOptions options, std::shared_ptr<WorkerProcess> first)
      : options_(std::move(options)), worker_(std::move(first)) {}

  [[nodiscard]] ane::DeviceInfo info() const override { return Current()->info(); }

  [[nodiscard]] uint64_t generation() const override {
    const std::shared_ptr<WorkerProcess> worker = Current();
    return worker->generation() + (worker->lost() ? 1 : 0);
  }

  absl::StatusOr<ane::LoadedProgram> Load(const ane::ProgramSpec& spec,
                                          const Cancellation& cancellation,
                                          const ane::PauseCallback& on_pause) override {
    const OnCancel wake(cancellation, [this] {
      const std::lock_guard lock(mutex_);
      changed_.notify_all();
    });
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !loading_ || cancellation.cancelled(); });
    RETURN_IF_ERROR(cancellation.Check());
    loading_ = true;
    lock.unlock();
    absl::StatusOr<ane::LoadedProgram> program = LoadInTurn(spec, cancellation, on_pause);
    lock.lock();
    loading_ = false;
    changed_.notify_all();
    return program;
  }

  void Unload(ane::ProgramId program) override { Current()->Unload(program); }

  absl::StatusOr<std::unique_ptr<ane::Staging>> NewStaging(int64_t elements) override {
    ASSIGN_OR_RETURN(const size_t bytes, ane::StagingBytes(elements));
    ASSIGN_OR_RETURN(std::unique_ptr<SharedMemory> memory, SharedMemory::Create(bytes));
    return std::make_unique<LentStaging>(*this, std::move(memory));
  }

  absl::Status Run(const ane::Dispatch& dispatch, ane::Staging& staging) override {
    const auto* shared = dynamic_cast<const LentStaging*>(&staging);
    ANELM_CHECK(shared != nullptr && &shared->device == this);
    return Current()->Run(dispatch, *shared);
  }

 private:
  struct LentStaging : SharedStaging {
    LentStaging(WorkerDevice& owner, std::unique_ptr<SharedMemory> memory)
        : SharedStaging(++owner.stagings_made_, std::move(memory)), device(owner) {}
    // NOLINTNEXTLINE(bugprone-exception-escape): only a failure to allocate a few bytes throws.
    ~LentStaging() override { device.Current()->Unmap(id()); }

    WorkerDevice& device;
  };

  [[nodiscard]] std::shared_ptr<WorkerProcess> Current() const {
    const std::lock_guard lock(mutex_);
    return worker_;
  }

  absl::StatusOr<ane::LoadedProgram> LoadInTurn(const ane::ProgramSpec& spec,
                                                const Cancellation& cancellation,
                                                const ane::PauseCallback& on_pause) {
    std::shared_ptr<WorkerProcess> worker = Current();
    RETURN_IF_ERROR(worker->AwaitAbandonedLoad(cancellation));
    if (const auto failed = worker->compile_failed_at()) {
      RETURN_IF_ERROR(PauseUntil(*failed + options_.compile_pause, cancellation, on_pause));
    }
    if (worker->lost()) {
      ASSIGN_OR_RETURN(worker, Replace(*worker, cancellation, on_pause));
    }
    return worker->Load(spec, cancellation);
  }

  absl::StatusOr<std::shared_ptr<WorkerProcess>> Replace(const WorkerProcess& lost,
                                                         const Cancellation& cancellation,
                                                         const ane::PauseCallback& on_pause) {
    const Clock::time_point failed_at = std::max(lost.lost_at(), start_failed_at_);
    if (failed_at - started_at_ > kHealthyLife) restarts_ = 0;
    if (restarts_ > 0) {
      const int factor = 1 << std::min(restarts_ - 1, kMaxDoublings);
      RETURN_IF_ERROR(
          PauseUntil(failed_at + options_.restart_pause * factor, cancellation, on_pause));
    }
    ++restarts_;
    started_at_ = Clock::now();
    auto worker = WorkerProcess::Start(options_, lost.generation() + 1, cancellation);
    if (!worker.ok()) {
      start_failed_at_ = Clock::now();
      return worker;
    }
    const std::lock_guard lock(mutex_);
    worker_ = *worker;
    return worker;
  }

  absl::Status PauseUntil(Clock::time_point end, const Cancellation& cancellation,
                          const ane::PauseCallback& on_pause) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now());
    if (left.count() <= 0) return absl::OkStatus();
    if (on_pause) on_pause(left);
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, end, [&] { return cancellation.cancelled(); });
    return cancellation.Check();
  }

  const WorkerOptions options_;
  std::atomic<uint64_t> stagings_made_ = 0;

  // These belong to the load whose turn it is.
  int restarts_ = 0;  // since a worker last had a healthy life
  Clock::time_point started_at_ = Clock::now();
  Clock::time_point start_failed_at_ = Clock::time_point::min();

  mutable std::mutex mutex_;  // guards the members below
  std::condition_variable changed_;
  std::shared_ptr<WorkerProcess> worker_;  // never null, but perhaps lost
  bool loading_ = false;
};

}  // namespace

absl::StatusOr<std::filesystem::path> FindWorker(const std::filesystem::path& executable) {
  const std::filesystem::path beside = executable.parent_path();
  const std::filesystem::path libexec = beside.parent_path() / "libexec";
  for (const std::filesystem::path& folder : {beside, libexec}) {
    std::filesystem::path path = folder / "anelm-worker";
    if (std::error_code error; std::filesystem::is_regular_file(path, error)) return path;
  }
  return Error(Reason::kBackendFailed,
               "anelm-worker is in neither {} nor {}; reinstall anelm, or use --backend cpu",
               beside.string(), libexec.string());
}

absl::StatusOr<std::unique_ptr<ane::Device>> OpenWorkerDevice(WorkerOptions options) {
  if (options.program.empty()) {
    ASSIGN_OR_RETURN(const std::filesystem::path executable, ThisExecutable());
    ASSIGN_OR_RETURN(options.program, FindWorker(executable));
  }
  ASSIGN_OR_RETURN(auto first, WorkerProcess::Start(options, /*generation=*/1, Cancellation()));
  return std::make_unique<WorkerDevice>(std::move(options), std::move(first));
}

}  // namespace anelmd::worker
