#include "tests/backend/tiny_model.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "daemon/model/description.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

template <typename T>
std::vector<T> ReadArray(const std::filesystem::path& path) {
  const std::string bytes = Slurp(path);
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(T));
  return values;
}

}  // namespace

TinyModel::TinyModel(const std::string& name) : folder(DataPath("models") / name) {
  const ModelDescription description = Must(ReadModelDescription(folder));
  spec = description.spec;
  tokens = ReadArray<TokenId>(folder / "expected_tokens.i32");
  expected_logits = ReadArray<float>(folder / "expected_logits.f32");
  if (description.bundle) {
    spec.vocab_size = static_cast<int>(expected_logits.size() / tokens.size());
  } else {
    weights = Must(OpenWeights(folder, spec));
  }
}

std::vector<TokenId> TinyModel::RandomTokens(int count, unsigned seed) const {
  std::mt19937 random(seed);
  std::vector<TokenId> drawn(count);
  for (TokenId& token : drawn) token = static_cast<TokenId>(random() % spec.vocab_size);
  return drawn;
}

std::vector<std::string> TinyModelNames() {
  return {"llama2", "llama3", "llama-bias", "smollm2", "mistral", "qwen2", "qwen3"};
}

std::vector<float> Feed(Backend& backend, SequenceId sequence, std::span<const TokenId> tokens,
                        int chunk) {
  chunk = std::min({chunk, backend.info().rows_per_step, backend.info().logit_rows_per_step});
  std::vector<float> all;
  while (!tokens.empty()) {
    const int count = std::min<int>(chunk, static_cast<int>(tokens.size()));
    const StepEntry entry{sequence, tokens.first(count), count};
    const Logits logits = Must(backend.Step({&entry, 1}));
    for (int row = 0; row < count; ++row) {
      all.insert(all.end(), logits.Row(row).begin(), logits.Row(row).end());
    }
    tokens = tokens.subspan(count);
  }
  return all;
}

double RelativeError(std::span<const float> actual, std::span<const float> expected) {
  ANELM_CHECK(actual.size() == expected.size() && !expected.empty());
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

}  // namespace anelmd::test
