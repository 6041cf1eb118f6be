#include "daemon/loader/ane_workers.h"

#include "daemon/backend/ane/hung_compile.h"

namespace anelmd {

class Workers::Device final : public ane::Device {
 public:
  Device(Workers& workers, std::unique_ptr<ane::Device> worker)
      : workers_(workers), worker_(std::move(worker)) {}

  absl::StatusOr<ane::LoadedProgram> Load(const ane::ProgramSpec& spec,
                                          const Cancellation& cancellation,
                                          const ane::PauseCallback& on_pause) override {
    using Clock = std::chrono::steady_clock;
    ASSIGN_OR_RETURN(const Turnstile::Turn turn, workers_.compiler_.Enter(cancellation));
    const auto pause =
        std::chrono::ceil<std::chrono::milliseconds>(workers_.pause_ends_ - Clock::now());
    if (pause.count() > 0) {
      if (on_pause) on_pause(pause);
      RETURN_IF_ERROR(SleepFor(pause, cancellation));
    }
    const Clock::time_point limit = Clock::now() + workers_.options_.load_timeout;
    auto program = worker_->Load(spec, cancellation, on_pause);
    const ane::Fault fault = ane::FaultOf(program.status());
    if (fault == ane::Fault::kCompileFailed || fault == ane::Fault::kLost) {
      workers_.pause_ends_ = Clock::now() + workers_.options_.compile_pause;
    }
    if (fault == ane::Fault::kLost && Clock::now() >= limit) {
      return ane::AsHungCompile(program.status());
    }
    return program;
  }

  [[nodiscard]] ane::DeviceInfo info() const override { return worker_->info(); }
  [[nodiscard]] uint64_t generation() const override { return worker_->generation(); }
  void Unload(ane::ProgramId program) override { worker_->Unload(program); }
  absl::StatusOr<std::unique_ptr<ane::Staging>> NewStaging(int64_t elements) override {
    return worker_->NewStaging(elements);
  }
  absl::Status Run(const ane::Dispatch& dispatch, ane::Staging& staging) override {
    return worker_->Run(dispatch, staging);
  }

 private:
  Workers& workers_;
  const std::unique_ptr<ane::Device> worker_;
};

absl::StatusOr<std::shared_ptr<ane::Device>> Workers::Start(int program_budget) {
  worker::WorkerOptions options = options_;
  options.program_budget = program_budget;
  ASSIGN_OR_RETURN(auto worker, worker::OpenWorkerDevice(std::move(options)));
  return std::make_shared<Device>(*this, std::move(worker));
}

}  // namespace anelmd
