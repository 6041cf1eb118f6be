#include "daemon/loader/random_model.h"

#include <cmath>
#include <cstring>

namespace anelmd {
namespace {

class RandomFloats final : public ByteSource {
 public:
  RandomFloats(int64_t count, uint64_t seed, float deviation, float mean)
      : count_(count), seed_(seed), deviation_(deviation), mean_(mean) {}

  [[nodiscard]] int64_t size() const override { return count_ * int64_t{sizeof(float)}; }

  absl::Status ReadAt(int64_t offset, std::span<std::byte> out) const override {
    ANELM_CHECK(offset % sizeof(float) == 0 && out.size() % sizeof(float) == 0);
    for (size_t at = 0; at < out.size(); at += sizeof(float)) {
      const float value = mean_ + deviation_ * Draw(offset + at);
      std::memcpy(&out[at], &value, sizeof(value));
    }
    return absl::OkStatus();
  }

 private:
  // The sum of four uniform values from SplitMix64, scaled to a deviation of 1.
  [[nodiscard]] float Draw(uint64_t index) const {
    uint64_t x = ((seed_ << 40) + index) * 0x9E3779B97F4A7C15U;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBU;
    x ^= x >> 31;
    const uint64_t sum = (x & 0xFFFF) + (x >> 16 & 0xFFFF) + (x >> 32 & 0xFFFF) + (x >> 48);
    return (static_cast<float>(sum) / 65535.0F - 2.0F) * std::sqrt(3.0F);
  }

  int64_t count_;
  uint64_t seed_;
  float deviation_, mean_;
};

ModelSpec SmallSpec() {
  ModelSpec spec{.architecture = "qwen3",
                 .vocab_size = 1024,
                 .hidden_size = 128,
                 .ffn_size = 384,
                 .layers = 2,
                 .heads = 4,
                 .kv_heads = 2,
                 .head_dim = 64,
                 .context_length = 512,
                 .norm_epsilon = 1e-6F,
                 .qk_norm = true,
                 .sliding_windows = {0, 0}};
  for (int i = 0; i < spec.head_dim; i += 2) {
    spec.rope.inverse_frequencies.push_back(
        std::pow(10000.0F, -static_cast<float>(i) / static_cast<float>(spec.head_dim)));
  }
  return spec;
}

}  // namespace

Tensor RandomTensor(int rows, int columns, uint64_t seed, float deviation, float mean) {
  return {.name = "random",
          .type = ElementType::kF32,
          .rows = rows,
          .columns = columns,
          .source = std::make_shared<RandomFloats>(int64_t{rows} * columns, seed, deviation, mean)};
}

RandomModel MakeRandomModel() {
  const ModelSpec spec = SmallSpec();
  uint64_t seed = 0;
  const auto gain = [&](int size) { return RandomTensor(1, size, ++seed, 0.1F, 1.0F); };
  const auto linear = [&](int outputs, int inputs) {
    return Linear{RandomTensor(outputs, inputs, ++seed, 1 / std::sqrt(static_cast<float>(inputs)))};
  };
  const int hidden = spec.hidden_size;
  ModelWeights weights{.embedding = RandomTensor(spec.vocab_size, hidden, ++seed, 0.5F),
                       .final_norm = gain(hidden),
                       .head = linear(spec.vocab_size, hidden).weight};
  for (int layer = 0; layer < spec.layers; ++layer) {
    weights.layers.push_back({.attention_norm = gain(hidden),
                              .query = linear(spec.heads * spec.head_dim, hidden),
                              .key = linear(spec.kv_heads * spec.head_dim, hidden),
                              .value = linear(spec.kv_heads * spec.head_dim, hidden),
                              .attention_output = linear(hidden, spec.heads * spec.head_dim),
                              .query_norm = gain(spec.head_dim),
                              .key_norm = gain(spec.head_dim),
                              .ffn_norm = gain(hidden),
                              .gate = linear(spec.ffn_size, hidden),
                              .up = linear(spec.ffn_size, hidden),
                              .down = linear(hidden, spec.ffn_size)});
  }
  return {spec, std::move(weights)};
}

}  // namespace anelmd
