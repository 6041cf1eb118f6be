#include "daemon/loader/cpu_device.h"

namespace anelmd {

absl::StatusOr<std::unique_ptr<Backend>> CpuDevice::Load(const ModelSpec& spec,
                                                         const ModelWeights& weights, bool int8,
                                                         KvLedger& ledger,
                                                         const ProgressCallback& progress,
                                                         const Cancellation& cancellation) {
  const WeightMemory::Turn memory(memory_);
  ASSIGN_OR_RETURN(const auto packed, cpu::PackModel(kernels_, spec, weights,
                                                     {.int8 = int8,
                                                      .threads = pool_->threads(),
                                                      .max_bytes = memory.left(),
                                                      .progress = progress,
                                                      .cancellation = &cancellation}));
  memory.Charge(packed, static_cast<int64_t>(packed->memory.size()));
  return cpu::MakeCpuBackend(kernels_, *pool_, packed, ledger);
}

}  // namespace anelmd
