#include "daemon/loader/ane_model.h"

#include <limits>
#include <numeric>
#include <set>

namespace anelmd {

absl::StatusOr<AneModel> AneModel::Fit(const ModelSpec& spec, const ModelWeights& weights,
                                       const Tokenizer* tokenizer, ane::Chip chip,
                                       ane::WeightFormat format, CpuDevice& cpu,
                                       const ProgressCallback& progress,
                                       const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(ane::Compiler compiler,
                   ane::Compiler::Create(spec, weights, chip, format, progress, cancellation));
  // The check's few pages must not depend on what sessions have left of the budget.
  KvLedger ledger(std::numeric_limits<int64_t>::max());
  const ModelWeights effective = compiler.EffectiveWeights();
  auto backend = cpu.Load(spec, effective, /*int8=*/false, ledger, progress, cancellation);
  // A model that is compressed to fit the machine may not fit it in 16 bits.
  if (ReasonOf(backend.status()) == Reason::kOutOfMemory) {
    backend = cpu.Load(spec, effective, /*int8=*/true, ledger, progress, cancellation);
  }
  if (!backend.ok()) return WithContext(backend.status(), "the self-check's copy on the CPU");
  if (progress) progress({.stage = Progress::Stage::kChecking, .total = 1});
  ASSIGN_OR_RETURN(Reference reference,
                   Reference::Record(**backend, MakeCheckTexts(spec, tokenizer), cancellation));
  return AneModel{spec, std::move(compiler),
                  std::make_shared<const Reference>(std::move(reference))};
}

int64_t AneModel::disk_bytes() const {
  const std::array<int64_t, 3> bytes = compiler.BytesByFormat();
  return std::accumulate(bytes.begin(), bytes.end(), int64_t{0});
}

ane::Footprint FootprintOf(const ane::Compiler& compiler, std::span<const ane::Shape> shapes) {
  ane::Footprint total = compiler.HeadFootprint();
  std::set<int> arenas;
  for (const ane::Shape shape : shapes) {
    const ane::Footprint part = compiler.DecoderFootprint(shape);
    total.programs += part.programs;
    total.weight_bytes += part.weight_bytes;
    if (arenas.insert(shape.slots).second) total.arena_bytes += part.arena_bytes;
  }
  return total;
}

absl::StatusOr<std::shared_ptr<ane::AneBackend>> LoadChecked(
    const std::shared_ptr<ane::Device>& device, const AneModel& model, CheckedOptions options,
    KvLedger& ledger, const ProgressCallback& progress, const Cancellation& cancellation) {
  ane::BackendOptions backend{.form = options.form,
                              .ladder = options.ladder,
                              .root = options.root->path(),
                              .tenants = options.tenants};
  backend.check = [reference = model.reference, options = std::move(options)](
                      ane::Shape shape, Backend& alone, const Cancellation& stop) -> absl::Status {
    ASSIGN_OR_RETURN(const Agreement agreement, reference->Compare(alone, shape.rows, stop));
    options.on_check(shape, agreement);
    absl::Status verdict = agreement.Verdict();
    // A compiled program keeps its fault, and would be reused.
    if (!verdict.ok()) {
      options.root->Discard("head-");
      options.root->Discard(
          fmt::format("{}-{}x{}-", ane::FormName(options.form), shape.rows, shape.slots));
    }
    return verdict;
  };
  return ane::AneBackend::Create(device, model.spec, model.compiler, std::move(backend), ledger,
                                 progress, cancellation);
}

}  // namespace anelmd
