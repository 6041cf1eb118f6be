#include "daemon/loader/cpu_device.h"

namespace anelmd {

absl::StatusOr<Placement> CpuDevice::Place(const ModelSpec& spec, const ModelWeights& weights,
                                           WeightsChoice choice, KvLedger& ledger,
                                           const ProgressCallback& progress,
                                           const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const auto packed, Pack(spec, weights,
                                           {.weights = choice,
                                            .progress = progress,
                                            .cancellation = &cancellation,
                                            .cache = &cache_}));
  return Placement{.backend = cpu::MakeCpuBackend(kernels_, *pool_, packed, ledger),
                   .bytes_by_format = packed->bytes_by_format};
}

absl::StatusOr<std::unique_ptr<Backend>> CpuDevice::Load(const ModelSpec& spec,
                                                         const ModelWeights& weights, bool int8,
                                                         KvLedger& ledger,
                                                         const ProgressCallback& progress,
                                                         const Cancellation& cancellation) {
  const WeightsChoice choice = int8 ? WeightsChoice::kInt8 : WeightsChoice::kFp16;
  ASSIGN_OR_RETURN(const auto packed,
                   Pack(spec, weights,
                        {.weights = choice, .progress = progress, .cancellation = &cancellation}));
  return cpu::MakeCpuBackend(kernels_, *pool_, packed, ledger);
}

absl::StatusOr<std::shared_ptr<const cpu::PackedModel>> CpuDevice::Pack(const ModelSpec& spec,
                                                                        const ModelWeights& weights,
                                                                        cpu::PackOptions options) {
  // It takes its room first, so that no other load waits while it packs.
  const auto room = std::make_shared<std::shared_ptr<const cpu::PackedModel>>();
  {
    const WeightMemory::Turn memory(memory_);
    options.max_bytes = memory.left();
    const int64_t bytes = cpu::PackedSize(weights, options.weights);
    if (bytes <= options.max_bytes) memory.Charge(room, bytes);
  }
  options.threads = pool_->threads();
  ASSIGN_OR_RETURN(*room, cpu::PackModel(kernels_, spec, weights, options));
  return std::shared_ptr<const cpu::PackedModel>(room, room->get());
}

}  // namespace anelmd
