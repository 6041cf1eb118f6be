#include <bit>
#include <cstring>
#include <fstream>
#include <map>
#include <random>
#include <set>

#include "daemon/model/description.h"
#include "daemon/model/gguf_names.h"
#include "daemon/model/weights.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

constexpr Reason kCorrupt = Reason::kModelCorrupt;
constexpr Reason kUnsupported = Reason::kModelUnsupported;
constexpr const char* kFirstPart = "llama-bias-00001-of-00002.gguf";
constexpr const char* kSecondPart = "llama-bias-00002-of-00002.gguf";

std::vector<Tensor> TensorsOf(const ModelWeights& weights) {
  std::vector<Tensor> all = {weights.embedding, weights.final_norm};
  if (weights.head) all.push_back(*weights.head);
  for (const LayerWeights& layer : weights.layers) {
    all.insert(all.end(), {layer.attention_norm, layer.ffn_norm});
    if (layer.query_norm) all.insert(all.end(), {*layer.query_norm, *layer.key_norm});
    for (const Linear* linear : {&layer.query, &layer.key, &layer.value, &layer.attention_output,
                                 &layer.gate, &layer.up, &layer.down}) {
      all.push_back(linear->weight);
      if (linear->bias) all.push_back(*linear->bias);
    }
  }
  return all;
}

absl::StatusOr<std::vector<Tensor>> OpenTensors(const fs::path& path) {
  ASSIGN_OR_RETURN(const ModelDescription model, ReadModelDescription(path));
  ASSIGN_OR_RETURN(const ModelWeights weights, OpenWeights(path, model.spec));
  return TensorsOf(weights);
}

absl::StatusOr<std::vector<float>> ValuesOf(const Tensor& tensor) {
  std::vector<float> values(static_cast<size_t>(tensor.rows) * tensor.columns);
  RETURN_IF_ERROR(tensor.ReadRows(0, values));
  return values;
}

// zlib's, of the values with every zero made positive.
uint32_t Crc32(const std::vector<float>& values) {
  uint32_t crc = ~0U;
  for (const float value : values) {
    crc ^= std::bit_cast<uint32_t>(value + 0.0F);
    for (int bit = 0; bit < 32; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0xEDB88320U : 0);
  }
  return ~crc;
}

TEST(GgufTest, EveryTypeHasTheValuesThatTheGgufPackageReads) {
  std::map<std::string, Tensor> tensors;
  for (const Tensor& tensor : Must(OpenTensors(DataPath("gguf/mixed.gguf")))) {
    tensors[tensor.name] = tensor;
  }
  std::ifstream expected(DataPath("gguf/mixed.txt"));
  std::set<std::string> types;
  std::string name, type;
  for (uint32_t crc = 0; expected >> name >> type >> crc; types.insert(type)) {
    const Tensor& tensor = tensors.at(name);
    EXPECT_EQ(TraitsOf(tensor.type).name, type);
    const std::vector<float> values = Must(ValuesOf(tensor));
    EXPECT_EQ(Crc32(values), crc) << type;
    std::vector<float> row(tensor.columns);
    ASSERT_TRUE(IsOk(tensor.ReadRows(9, row)));
    EXPECT_TRUE(std::equal(row.begin(), row.end(), &values[9 * row.size()])) << type;
  }
  EXPECT_EQ(types.size(), 13);
}

TEST(GgufTest, AFileIsTheSameModelAsItsSafetensorsTwin) {
  for (const auto& [folder, file] : {std::pair{"llama3", "llama3.gguf"},
                                     {"llama-bias", kFirstPart},
                                     {"llama-bias", kSecondPart},
                                     {"qwen2", "qwen2.gguf"},
                                     {"qwen3", "qwen3.gguf"}}) {
    SCOPED_TRACE(file);
    const ModelDescription ours = Must(ReadModelDescription(DataPath("gguf") / file));
    const ModelDescription twin = Must(ReadModelDescription(DataPath("models") / folder));
    const auto shape = [](const ModelSpec& s) {
      return std::tuple(s.architecture, s.vocab_size, s.hidden_size, s.ffn_size, s.layers, s.heads,
                        s.kv_heads, s.head_dim, s.context_length, s.norm_epsilon, s.tied_head,
                        s.qkv_bias, s.attention_output_bias, s.ffn_bias, s.qk_norm,
                        s.rope.attention_factor);
    };
    EXPECT_EQ(shape(ours.spec), shape(twin.spec));
    EXPECT_THAT(ours.spec.rope.inverse_frequencies,
                ::testing::Pointwise(::testing::FloatEq(), twin.spec.rope.inverse_frequencies));
    EXPECT_EQ(ours.defaults.end_tokens, twin.defaults.end_tokens);
    EXPECT_EQ(ours.tokenizer.chat_templates, twin.tokenizer.chat_templates);
    EXPECT_EQ(ours.tokenizer.special_tokens, twin.tokenizer.special_tokens);

    const std::vector<Tensor> tensors = Must(OpenTensors(DataPath("gguf") / file));
    const std::vector<Tensor> twins = Must(OpenTensors(DataPath("models") / folder));
    ASSERT_EQ(tensors.size(), twins.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      EXPECT_TRUE(Must(ValuesOf(tensors[i])) == Must(ValuesOf(twins[i]))) << tensors[i].name;
    }
  }
}

TEST(GgufTest, OnlyAProperSuffixMakesANameAPart) {
  EXPECT_THAT(GgufParts("a/b-00002-of-00002.gguf"),
              ElementsAre("a/b-00001-of-00002.gguf", "a/b-00002-of-00002.gguf"));
  for (const char* name : {"b.gguf", "b-00003-of-00002.gguf", "b-00000-of-00002.gguf",
                           "b-0001x-of-00002.gguf", "b-00001-of-99999.gguf"}) {
    EXPECT_THAT(GgufParts(name), ElementsAre(name));
  }
}

class GgufDamageTest : public ::testing::Test {
 protected:
  // The place just after a key or a tensor's name.
  [[nodiscard]] size_t After(std::string_view name) const {
    const uint64_t length = name.size();
    const size_t found =
        whole_.find(std::string(reinterpret_cast<const char*>(&length), 8) + std::string(name));
    if (found == std::string::npos) throw std::runtime_error("no such name");
    return found + 8 + name.size();
  }

  [[nodiscard]] absl::Status Load(std::string_view content) const {
    ASSIGN_OR_RETURN(const auto tensors, OpenTensors(dir_.Write("model.gguf", content)));
    for (const Tensor& tensor : tensors) RETURN_IF_ERROR(ValuesOf(tensor).status());
    return absl::OkStatus();
  }

  template <typename Number>
  [[nodiscard]] absl::Status With(size_t at, Number number) const {
    std::string content = whole_;
    std::memcpy(&content[at], &number, sizeof number);
    return Load(content);
  }

  // `to` is as long as `from`.
  [[nodiscard]] absl::Status Renaming(std::string_view from, std::string_view to) const {
    return Load(std::string(whole_).replace(After(from) - from.size(), to.size(), to));
  }

  const TempDir dir_;
  const std::string whole_ = Slurp(DataPath("gguf/mixed.gguf"));
  // After a matrix's name come its count of dimensions, two sizes, its type and its offset.
  const size_t shape_ = After("blk.0.ffn_up.weight") + 4;
  const size_t type_ = shape_ + 16;
  const size_t offset_ = type_ + 4;
};

TEST_F(GgufDamageTest, AFileIsKnownByItsContent) {
  EXPECT_TRUE(IsOk(OpenTensors(dir_.Write("sha256-4f2a", whole_))));
  EXPECT_TRUE(FailsWith(OpenTensors(dir_.Write("notes.txt", "Some notes")), Reason::kModelNotFound,
                        "is not a GGUF file"));
  EXPECT_TRUE(FailsWith(Load("Some notes"), kCorrupt, "does not start as a GGUF file"));
  EXPECT_TRUE(FailsWith(Load(""), kCorrupt, "is empty"));
  EXPECT_TRUE(FailsWith(Load("version https://git-lfs.github.com/spec/v1"), kCorrupt, "Git LFS"));
  EXPECT_TRUE(FailsWith(Load("<!DOCTYPE html>"), kCorrupt, "HTML page"));
  EXPECT_TRUE(FailsWith(Load("tjgg and the rest"), kUnsupported, "before GGUF"));
}

TEST_F(GgufDamageTest, OnlyVersionsThatWeKnowAreRead) {
  EXPECT_TRUE(IsOk(With(4, uint32_t{2})));
  EXPECT_TRUE(FailsWith(With(4, uint32_t{1}), kUnsupported, "version 1"));
  EXPECT_TRUE(FailsWith(With(4, uint32_t{4}), kUnsupported, "version 4"));
  EXPECT_TRUE(FailsWith(With(4, uint32_t{3} << 24), kUnsupported, "big-endian"));
}

TEST_F(GgufDamageTest, AFileCutAnywhereSaysSo) {
  for (size_t size = 4; size < whole_.size(); size += 1 + size / 8) {
    EXPECT_TRUE(FailsWith(Load(whole_.substr(0, size)), kCorrupt, "is cut")) << size;
  }
  EXPECT_TRUE(FailsWith(Load(whole_.substr(0, whole_.size() - 1)), kCorrupt, "is cut"));
}

TEST_F(GgufDamageTest, NoCountOrOffsetIsTrusted) {
  constexpr uint64_t kHuge = ~uint64_t{0} - 3;
  EXPECT_TRUE(FailsWith(With(8, kHuge), kCorrupt, "tensors, over the limit"));
  EXPECT_TRUE(FailsWith(With(16, kHuge), kCorrupt, "keys, over the limit"));
  EXPECT_TRUE(FailsWith(With(24, kHuge), kCorrupt, "bytes in a name"));
  EXPECT_TRUE(FailsWith(With(After("general.architecture") + 4, kHuge), kCorrupt, "is cut"));
  EXPECT_TRUE(FailsWith(With(After("tokenizer.ggml.tokens") + 8, kHuge), kCorrupt, "elements"));
  EXPECT_TRUE(FailsWith(With(After("llama.block_count"), uint32_t{99}), kCorrupt, "type 99"));
  EXPECT_TRUE(FailsWith(With(shape_ - 4, uint32_t{5}), kCorrupt, "5 dimensions"));
  EXPECT_TRUE(FailsWith(With(shape_, kHuge), kCorrupt, "along one dimension"));
  EXPECT_TRUE(FailsWith(With(shape_, uint64_t{1} << 30), kUnsupported, "2^31 values"));
  EXPECT_TRUE(FailsWith(With(shape_, uint64_t{224}), kCorrupt, "that Q3_K cannot have"));
  EXPECT_TRUE(FailsWith(With(shape_ + 8, uint64_t{0}), kCorrupt, "cannot have"));
  EXPECT_TRUE(FailsWith(With(shape_ + 8, uint64_t{255}), kCorrupt, "calls for 256 x 256"));
  EXPECT_TRUE(FailsWith(With(offset_, kHuge), kCorrupt, "offset"));
  EXPECT_TRUE(FailsWith(With(offset_, uint64_t{1} << 40), kCorrupt, "is cut"));
  EXPECT_TRUE(FailsWith(With(offset_, uint64_t{33}), kCorrupt, "not aligned"));
  EXPECT_TRUE(FailsWith(With(offset_, uint64_t{32}), kCorrupt, "overlap"));
}

TEST_F(GgufDamageTest, WhatWeLackIsRefusedByName) {
  EXPECT_TRUE(FailsWith(With(type_, uint32_t{23}), kUnsupported, "blk.0.ffn_up", "IQ4_XS"));
  EXPECT_TRUE(FailsWith(With(type_, uint32_t{777}), kUnsupported, "number 777"));
  EXPECT_TRUE(FailsWith(Renaming("llama", "gemma"), kUnsupported, "architecture \"gemma\""));
  EXPECT_TRUE(FailsWith(Renaming("gpt2", "bert"), kUnsupported, "\"bert\""));
  EXPECT_TRUE(FailsWith(Renaming("gpt-2", "flint"), kUnsupported, "rule \"flint\""));
  EXPECT_TRUE(FailsWith(Renaming("tokenizer.ggml.pre", "x"), kUnsupported, "does not say how"));
  EXPECT_TRUE(FailsWith(With(After("llama.block_count") + 4, uint32_t{1}), kUnsupported,
                        "has the tensor \"blk.1."));
}

TEST_F(GgufDamageTest, AMissingPieceIsNamed) {
  EXPECT_TRUE(FailsWith(Renaming("blk.1.ffn_up.weight", "x"), kCorrupt, "blk.1.ffn_up.weight"));
  EXPECT_TRUE(FailsWith(Renaming("blk.1.ffn_up.weight", "blk.0"), kCorrupt, "repeats"));
  EXPECT_TRUE(FailsWith(Renaming("llama.block_count", "x"), kCorrupt, "llama.block_count"));
  EXPECT_TRUE(FailsWith(Renaming("tokenizer.ggml.tokens", "x"), kCorrupt, "has 0 tokens"));
}

TEST_F(GgufDamageTest, AScaleThatIsNotFiniteIsRefused) {
  for (const Tensor& tensor : Must(OpenTensors(DataPath("gguf/mixed.gguf")))) {
    if (tensor.type != ElementType::kQ4K) continue;
    EXPECT_TRUE(FailsWith(With(tensor.offset, uint16_t{0x7C00}), kCorrupt, tensor.name, "NaN"));
    EXPECT_TRUE(FailsWith(With(tensor.offset + 2, uint16_t{0xFE00}), kCorrupt, tensor.name));
  }
}

TEST_F(GgufDamageTest, ASplitModelNeedsEachPartUnderItsOwnName) {
  const std::string first = Slurp(DataPath("gguf") / kFirstPart);
  EXPECT_TRUE(FailsWith(Load(first), kCorrupt, "one of the 2 parts"));
  const fs::path path = dir_.Write(kFirstPart, first);
  EXPECT_TRUE(FailsWith(OpenTensors(path), kCorrupt, kSecondPart, "is missing"));
  dir_.Write(kSecondPart, first);
  EXPECT_TRUE(FailsWith(OpenTensors(path), kCorrupt, "is not part 2 of 2"));
}

TEST_F(GgufDamageTest, RandomDamageToTheHeaderGivesAnErrorOrSoundTensors) {
  constexpr uint64_t kValues[] = {0, 1, 2, 9, 255, 0x7FC00000, 0x7FFFFFFF, 1ULL << 32, ~0ULL};
  const size_t tokens = After("tokenizer.ggml.tokens");
  const size_t end = After("output_norm.weight") + 4096;
  const size_t tensors = After("token_embd.weight");
  std::mt19937 random(5);
  int refused = 0;
  for (int round = 0; round < 450; ++round) {
    std::string content = whole_;
    const size_t places[] = {random() % tokens, random() % end, tensors + random() % 1200};
    std::memcpy(&content[places[round % 3]], &kValues[random() % std::size(kValues)],
                size_t{1} << random() % 4);
    const auto opened = OpenTensors(dir_.Write("model.gguf", content));
    if (!opened.ok()) {
      EXPECT_NE(ReasonOf(opened.status()), Reason::kInternal);
      ++refused;
      continue;
    }
    for (const Tensor& tensor : *opened) {
      EXPECT_LE(tensor.offset + tensor.bytes(), tensor.source->size());
    }
  }
  EXPECT_GT(refused, 135);
}

}  // namespace
}  // namespace anelmd::test
