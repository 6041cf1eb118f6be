#pragma once

#include <memory>

#include "daemon/backend/cpu/cpu_backend.h"
#include "daemon/backend/cpu/kernels/dispatch.h"
#include "daemon/backend/cpu/weight_cache.h"
#include "daemon/config/settings.h"
#include "daemon/loader/placement.h"
#include "daemon/loader/weight_memory.h"

namespace anelmd {

// Puts models on the CPU. Thread-safe. It must outlive its backends, and `memory` must outlive it.
class CpuDevice {
 public:
  // Keeps up to `cache_bytes` of packed weights in `cache_folder`.
  CpuDevice(std::unique_ptr<cpu::ThreadPool> pool, WeightMemory& memory,
            const std::filesystem::path& cache_folder, int64_t cache_bytes)
      : pool_(std::move(pool)), memory_(memory), cache_(cache_folder, cache_bytes) {}

  // Loads a model to serve, and fills in the placement's backend and bytes. Blocks.
  // OUT_OF_MEMORY, before reading anything, if the weights would not fit.
  absl::StatusOr<Placement> Place(const ModelSpec& spec, const ModelWeights& weights,
                                  WeightsChoice choice, KvLedger& ledger,
                                  const ProgressCallback& progress,
                                  const Cancellation& cancellation);

  // The same for a passing copy, of which nothing is kept on disk.
  absl::StatusOr<std::unique_ptr<Backend>> Load(const ModelSpec& spec, const ModelWeights& weights,
                                                bool int8, KvLedger& ledger,
                                                const ProgressCallback& progress,
                                                const Cancellation& cancellation);

  // Waits until no packed weights are being written, which holds their memory.
  void Flush() { cache_.Flush(); }

  // Frees the disk that holds the packed weights of models which have changed or are gone.
  void DropOrphans() { cache_.DropOrphans(); }

  [[nodiscard]] const char* kernels() const { return kernels_.name; }
  [[nodiscard]] int threads() const { return pool_->threads(); }

 private:
  absl::StatusOr<std::shared_ptr<const cpu::PackedModel>> Pack(const ModelSpec& spec,
                                                               const ModelWeights& weights,
                                                               cpu::PackOptions options);

  const cpu::Kernels& kernels_ = *cpu::SupportedKernels().front();
  const std::unique_ptr<cpu::ThreadPool> pool_;
  WeightMemory& memory_;
  cpu::WeightCache cache_;
};

}  // namespace anelmd
