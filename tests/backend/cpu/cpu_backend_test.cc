#include "daemon/backend/cpu/cpu_backend.h"

#include <array>
#include <cmath>

#include "daemon/backend/cpu/kernels/dispatch.h"
#include "tests/backend/conformance.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

constexpr std::array kChoices = {WeightsChoice::kFp16, WeightsChoice::kInt8, WeightsChoice::kInt4};

std::shared_ptr<Backend> Make(const TinyModel& model, KvLedger& ledger, WeightsChoice weights,
                              int threads,
                              const cpu::Kernels& kernels = *cpu::SupportedKernels().front()) {
  struct Parts {
    std::unique_ptr<cpu::ThreadPool> pool;
    std::unique_ptr<Backend> backend;
  };
  auto parts = std::make_shared<Parts>();
  parts->pool = Must(cpu::ThreadPool::Create(threads));
  const auto packed = Must(
      cpu::PackModel(kernels, model.spec, model.weights, {.weights = weights, .threads = threads}));
  parts->backend = cpu::MakeCpuBackend(kernels, *parts->pool, packed, ledger);
  return {parts, parts->backend.get()};
}

BackendCase Case(const char* name, WeightsChoice weights, double tolerance) {
  return {name,
          [weights](const TinyModel& model, KvLedger& ledger) {
            return Make(model, ledger, weights, 2);
          },
          tolerance};
}

// With 16-bit weights, the only roundings beyond float32's are keys, values and f32 weights to
// fp16: about 2^-12 each, which these models' peaked attention amplifies a few times. For int8,
// transformers itself is off by up to 5.4% on them once each product's operands are rounded in
// blocks of 32.
INSTANTIATE_TEST_SUITE_P(Cpu, BackendConformance,
                         ::testing::Values(Case("Bits16", WeightsChoice::kFp16, 2e-3),
                                           Case("Int8", WeightsChoice::kInt8, 6e-2)),
                         BackendConformance::Name);

TEST(CpuBackendTest, ThreadsAndInstructionSetsGiveTheSameBits) {
  KvLedger ledger(kGiB);
  for (const std::string name : {"llama-bias", "qwen3"}) {
    const TinyModel model(name);
    const auto tokens = model.RandomTokens(280, 1);
    for (const WeightsChoice weights : kChoices) {
      const auto run = [&](int threads, const cpu::Kernels& kernels) {
        const auto backend = Make(model, ledger, weights, threads, kernels);
        return Feed(*backend, backend->Open(), tokens, 4 * threads - 3);
      };
      const std::vector<float> expected = run(1, cpu::kScalarKernels);
      for (const cpu::Kernels* kernels : cpu::SupportedKernels()) {
        if (kernels == &cpu::kScalarKernels) continue;
        for (const int threads : {1, 2, 5}) {
          EXPECT_TRUE(run(threads, *kernels) == expected) << kernels->name << " x " << threads;
        }
      }
    }
  }
}

TEST(CpuBackendTest, TheContextIsWhatTheKvBudgetHolds) {
  const TinyModel model("llama3");
  const int64_t bytes_per_token =
      2 * 2 * model.spec.layers * model.spec.kv_heads * model.spec.head_dim;
  KvLedger ledger(100 * bytes_per_token);
  EXPECT_EQ(Make(model, ledger, WeightsChoice::kInt8, 1)->info().context, 96);
}

TEST(CpuBackendTest, WeightsThatCannotFitAreRefusedWithBothSizes) {
  const TinyModel model("llama2");
  EXPECT_TRUE(FailsWith(cpu::PackModel(cpu::kScalarKernels, model.spec, model.weights,
                                       {.weights = WeightsChoice::kFp16, .max_bytes = 1024}),
                        Reason::kOutOfMemory, "KiB, but 1.0 KiB", "--weights int8"));
}

// Replaces a tensor by one whose every element is `value`.
void Fill(const TempDir& dir, Tensor& tensor, float value) {
  const std::vector<float> values(static_cast<size_t>(tensor.rows) * tensor.columns, value);
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size() * 4);
  tensor.source = Must(OpenFile(dir.Write(tensor.name, bytes)));
  tensor.type = ElementType::kF32;
  tensor.offset = 0;
}

TEST(CpuBackendTest, AWeightTooLargeForItsFormatIsNamed) {
  const TempDir dir;
  TinyModel model("llama2");
  Fill(dir, model.weights.layers[1].down.weight, 1e9F);
  for (const WeightsChoice weights : kChoices) {
    EXPECT_TRUE(FailsWith(
        cpu::PackModel(cpu::kScalarKernels, model.spec, model.weights, {.weights = weights}),
        Reason::kModelCorrupt, "layers.1.mlp.down_proj"));
  }
}

TEST(CpuBackendTest, AnOverflowShowsInTheLogits) {
  const TempDir dir;
  TinyModel model("llama2");
  Fill(dir, model.weights.layers[1].ffn_norm, 1e30F);
  KvLedger ledger(kGiB);
  for (const WeightsChoice weights : kChoices) {
    const auto backend = Make(model, ledger, weights, 1);
    const auto logits = Feed(*backend, backend->Open(), model.RandomTokens(1, 1), 1);
    EXPECT_FALSE(std::ranges::all_of(logits, [](float x) { return std::isfinite(x); }));
  }
}

}  // namespace
}  // namespace anelmd::test
