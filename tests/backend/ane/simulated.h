#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/backend/ane/ane_backend.h"
#include "tests/backend/tiny_model.h"
#include "tests/support/files.h"

namespace anelmd::ane {

// Points the simulator at a fresh log and faults file. When it is destroyed, the log must hold no
// violation, and no value that is not finite unless an overflow was injected. One at a time.
class Simulated {
 public:
  explicit Simulated(Chip chip = Chip::kM1);
  Simulated(const Simulated&) = delete;
  Simulated& operator=(const Simulated&) = delete;
  ~Simulated();

  [[nodiscard]] static std::shared_ptr<Device> InProcess();
  [[nodiscard]] static std::shared_ptr<Device> InWorker(
      std::chrono::milliseconds run_timeout = std::chrono::seconds(30));

  // With fp16 weights. An empty ladder stands for the compiler's own.
  absl::StatusOr<std::unique_ptr<AneBackend>> Create(std::shared_ptr<Device> device,
                                                     const test::TinyModel& model, Form form,
                                                     KvLedger& ledger,
                                                     std::vector<Shape> ladder = {},
                                                     const ProgressCallback& progress = {});

  // Replaces the faults file.
  void Arm(std::string_view faults);

  // How many of the log's lines are of this kind and hold `text`.
  [[nodiscard]] int Count(std::string_view kind, std::string_view text = "") const;

 private:
  const Chip chip_;
  test::TempDir dir_;
  bool overflow_injected_ = false;
};

}  // namespace anelmd::ane
