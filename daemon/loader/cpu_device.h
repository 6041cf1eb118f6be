#pragma once

#include <memory>

#include "daemon/backend/cpu/cpu_backend.h"
#include "daemon/backend/cpu/kernels/dispatch.h"
#include "daemon/loader/weight_memory.h"

namespace anelmd {

// Puts models on the CPU. Thread-safe. It must outlive its backends, and `memory` must outlive it.
class CpuDevice {
 public:
  CpuDevice(std::unique_ptr<cpu::ThreadPool> pool, WeightMemory& memory)
      : pool_(std::move(pool)), memory_(memory) {}

  // Blocks. OUT_OF_MEMORY, before reading anything, if the weights would not fit.
  absl::StatusOr<std::unique_ptr<Backend>> Load(const ModelSpec& spec, const ModelWeights& weights,
                                                bool int8, KvLedger& ledger,
                                                const ProgressCallback& progress,
                                                const Cancellation& cancellation);

  [[nodiscard]] const char* kernels() const { return kernels_.name; }
  [[nodiscard]] int threads() const { return pool_->threads(); }

 private:
  const cpu::Kernels& kernels_ = *cpu::SupportedKernels().front();
  const std::unique_ptr<cpu::ThreadPool> pool_;
  WeightMemory& memory_;
};

}  // namespace anelmd
