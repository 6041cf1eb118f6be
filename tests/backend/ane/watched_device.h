#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/backend/ane/device/device.h"
#include "tests/support/status_matchers.h"

namespace anelmd::ane {

// Passes everything on to a device, and lets a test look into its arenas and hold up its loads.
class WatchedDevice final : public Device {
 public:
  explicit WatchedDevice(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  [[nodiscard]] DeviceInfo info() const override {
    DeviceInfo info = device_->info();
    info.program_budget = program_budget;
    return info;
  }
  [[nodiscard]] uint64_t generation() const override { return device_->generation(); }
  void Unload(ProgramId program) override { device_->Unload(program); }
  absl::StatusOr<std::unique_ptr<Staging>> NewStaging(int64_t elements) override {
    return device_->NewStaging(elements);
  }

  absl::StatusOr<LoadedProgram> Load(const ProgramSpec& spec, const Cancellation& cancellation,
                                     const PauseCallback& on_pause) override {
    if (before_load) RETURN_IF_ERROR(before_load());
    if (pauses) on_pause(std::chrono::seconds(15));
    const std::scoped_lock turn(loads);
    ASSIGN_OR_RETURN(LoadedProgram program, device_->Load(spec, cancellation, on_pause));
    const std::scoped_lock lock(mutex_);
    for (const PortBinding& port : spec.ports) {
      if (port.buffer.find("/arena-") == std::string::npos) continue;
      arenas_[program.buffers.at(port.buffer)] = port.shape[0] * port.shape[1] * port.shape[2];
    }
    return program;
  }

  absl::Status Run(const Dispatch& dispatch, Staging& staging) override {
    if (before_run) before_run();
    const std::scoped_lock lock(mutex_);
    for (const Copy& copy : dispatch.writes) {
      if (arenas_.contains(copy.buffer)) refilled += copy.extent.length * copy.extent.rows;
    }
    return device_->Run(dispatch, staging);
  }

  // The elements of every arena that are not zero.
  int64_t ArenaElementsInUse() {
    const std::scoped_lock lock(mutex_);
    int64_t count = 0;
    for (const auto& [buffer, elements] : arenas_) {
      const auto staging = test::Must(NewStaging(elements));
      EXPECT_TRUE(test::IsOk(device_->Run({.reads = {{buffer, {elements}}}}, *staging)));
      count += elements - std::ranges::count(staging->data(), 0);
    }
    return count;
  }

  std::function<absl::Status()> before_load;
  std::function<void()> before_run;
  std::mutex loads;                  // a load waits for it
  std::atomic<bool> pauses = false;  // whether a load first announces a pause
  std::atomic<int> program_budget = kProgramBudget;
  int64_t refilled = 0;  // elements that the host has written to arenas

 private:
  const std::shared_ptr<Device> device_;
  std::mutex mutex_;
  std::map<BufferId, int64_t> arenas_;
};

}  // namespace anelmd::ane
