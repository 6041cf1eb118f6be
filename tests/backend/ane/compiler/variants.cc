#include "tests/backend/ane/compiler/variants.h"

#include <cstring>
#include <numeric>
#include <random>

#include "daemon/backend/cpu/cpu_backend.h"
#include "daemon/backend/cpu/kernels/dispatch.h"
#include "daemon/base/units.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

class FloatSource final : public ByteSource {
 public:
  explicit FloatSource(std::vector<float> values) : values_(std::move(values)) {}

  [[nodiscard]] int64_t size() const override { return 4 * std::ssize(values_); }

  absl::Status ReadAt(int64_t offset, std::span<std::byte> out) const override {
    std::memcpy(out.data(), &values_[offset / 4], out.size());
    return absl::OkStatus();
  }

 private:
  std::vector<float> values_;
};

void Replace(Tensor& tensor, std::vector<float> values) {
  tensor.type = ElementType::kF32;
  tensor.offset = 0;
  tensor.source = std::make_shared<FloatSource>(std::move(values));
}

}  // namespace

ane::Compiler Compile(const TinyModel& model, ane::WeightFormat format, ane::Chip chip) {
  return Must(ane::Compiler::Create(model.spec, model.weights, chip, format, {}, Cancellation()));
}

std::vector<float> ValuesOf(const Tensor& tensor) {
  std::vector<float> values(static_cast<size_t>(tensor.rows) * tensor.columns);
  ANELM_CHECK(tensor.ReadRows(0, values).ok());
  return values;
}

void Edit(Tensor& tensor, const std::function<float(int, int, float)>& change) {
  std::vector<float> values = ValuesOf(tensor);
  for (int i = 0; i < std::ssize(values); ++i) {
    values[i] = change(i / tensor.columns, i % tensor.columns, values[i]);
  }
  Replace(tensor, std::move(values));
}

void Randomize(Tensor& tensor, int rows, int columns, float spread) {
  // The standard fixes this engine's output, but not a distribution's.
  std::mt19937 random(std::accumulate(tensor.name.begin(), tensor.name.end(), 0U));
  std::vector<float> values(static_cast<size_t>(rows) * columns);
  for (float& value : values) {
    const uint32_t bits = random();
    const uint32_t sum = (bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24);
    value = (static_cast<float>(sum) - 510) / 147.8F * spread;
  }
  tensor.rows = rows;
  tensor.columns = columns;
  Replace(tensor, std::move(values));
}

std::vector<float> CpuLogits(const TinyModel& model, const ModelWeights& weights) {
  const cpu::Kernels& kernels = *cpu::SupportedKernels().front();
  const auto pool = Must(cpu::ThreadPool::Create(1));
  const auto packed = Must(cpu::PackModel(kernels, model.spec, weights,
                                          {.weights = WeightsChoice::kFp16, .threads = 1}));
  KvLedger ledger(kGiB);
  const auto backend = cpu::MakeCpuBackend(kernels, *pool, packed, ledger);
  return Feed(*backend, backend->Open(), model.tokens, 16);
}

}  // namespace anelmd::test
