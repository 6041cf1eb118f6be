#include "daemon/backend/cpu/cpu_backend.h"

#include <algorithm>

#include "daemon/backend/cpu/decoder.h"
#include "daemon/backend/paged_backend.h"

namespace anelmd::cpu {
namespace {

// Attention takes two products for each earlier position, in floats, where weights take one each.
int DoublingDepth(const PackedModel& model) {
  const ModelSpec& spec = model.spec;
  const int64_t queries = int64_t{spec.heads} * spec.head_dim;
  const int64_t keys = int64_t{spec.kv_heads} * spec.head_dim;
  const int64_t weights = (2 * queries + 2 * keys + int64_t{3} * spec.ffn_size) * spec.hidden_size;
  // How many of the weights' products take the time of one in floats.
  const WeightFormat format = model.layers.front().up.weight.format();
  const bool four_bits = format == WeightFormat::kQ4_0 || format == WeightFormat::kQ4K;
  const int float_cost = four_bits ? 3 : (IsQuantized(format) ? 2 : 1);
  return static_cast<int>(std::clamp<int64_t>(weights / (2 * queries * float_cost), 1, 1 << 20));
}

BackendInfo Describe(const PackedModel& model) {
  return {.name = "cpu",
          .weights = model.format_name,
          .weight_bytes = static_cast<int64_t>(model.memory.bytes.size()),
          .vocab_size = model.spec.vocab_size,
          .context = model.spec.context_length,
          .rows_per_step = Decoder::kMaxRows,
          .logit_rows_per_step = Decoder::kMaxLogitRows,
          .sequences_per_step = Decoder::kMaxLogitRows,
          .shared_prefill_rows = 8,
          .doubling_depth = DoublingDepth(model),
          .hidden_size = model.spec.hidden_size};
}

class CpuBackend final : public PagedBackend {
 public:
  CpuBackend(const Kernels& kernels, ThreadPool& pool,
             const std::shared_ptr<const PackedModel>& model, KvLedger& ledger)
      : PagedBackend(Describe(*model), KvLayout(model->spec), ledger),
        decoder_(kernels, pool, model) {}

 private:
  absl::StatusOr<Logits> Compute(std::span<const PagedEntry> entries) override {
    return decoder_.Forward(entries);
  }

  Decoder decoder_;
};

}  // namespace

std::unique_ptr<Backend> MakeCpuBackend(const Kernels& kernels, ThreadPool& pool,
                                        const std::shared_ptr<const PackedModel>& model,
                                        KvLedger& ledger) {
  return std::make_unique<CpuBackend>(kernels, pool, model, ledger);
}

}  // namespace anelmd::cpu
