#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "daemon/base/half.h"
#include "daemon/model/description.h"
#include "daemon/model/weights.h"
#include "tests/model/mutate.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::IsOk;
using test::Must;
using ::testing::ElementsAre;
using TextByName = std::map<std::string, std::string>;

constexpr Reason kCorrupt = Reason::kModelCorrupt;
constexpr Reason kUnsupported = Reason::kModelUnsupported;

std::vector<Tensor> AllTensors(const ModelWeights& weights) {
  std::vector<Tensor> all = {weights.embedding, weights.final_norm};
  if (weights.head) all.push_back(*weights.head);
  for (const LayerWeights& layer : weights.layers) {
    all.insert(all.end(), {layer.attention_norm, layer.ffn_norm});
    if (layer.query_norm) all.insert(all.end(), {*layer.query_norm, *layer.key_norm});
    for (const Linear& linear : {layer.query, layer.key, layer.value, layer.attention_output,
                                 layer.gate, layer.up, layer.down}) {
      all.push_back(linear.weight);
      if (linear.bias) all.push_back(*linear.bias);
    }
  }
  return all;
}

TEST(TinyModelsTest, EachIsAWholeChatModelWithTheParametersThatTransformersCounts) {
  for (const auto& [name, parameters] : std::map<std::string, int64_t>{{"llama2", 101184},
                                                                       {"llama3", 92736},
                                                                       {"smollm2", 90504},
                                                                       {"mistral", 43424},
                                                                       {"qwen2", 99072},
                                                                       {"qwen3", 105280},
                                                                       {"llama-bias", 51048}}) {
    SCOPED_TRACE(name);
    const fs::path folder = test::DataPath("models") / name;
    const ModelDescription model = Must(ReadModelDescription(folder));
    EXPECT_EQ(CountParameters(model.spec), parameters);
    EXPECT_EQ(model.spec.context_length, 2048);
    EXPECT_TRUE(model.tokenizer.chat_templates.contains("default"));
    std::set<std::string> names;
    int64_t values = 0;
    for (const Tensor& tensor : AllTensors(Must(OpenWeights(folder, model.spec)))) {
      std::vector<float> all(tensor.rows * tensor.columns);
      EXPECT_TRUE(IsOk(tensor.ReadRows(0, all)));
      EXPECT_TRUE(names.insert(tensor.name).second);
      values += std::ssize(all);
    }
    EXPECT_EQ(values, parameters);
  }
}

// A copy of a tiny model, to be changed.
class FolderTest : public ::testing::Test {
 protected:
  FolderTest() { StartFrom("llama2"); }

  void StartFrom(const std::string& model) {
    fs::remove_all(folder_);
    fs::copy(test::DataPath("models") / model, folder_);
  }
  void Write(const std::string& name, std::string_view text) { temp_.Write("model/" + name, text); }
  [[nodiscard]] std::string Read(const std::string& name) const {
    return test::Slurp(folder_ / name);
  }
  void Remove(const std::string& name) { fs::remove_all(folder_ / name); }

  [[nodiscard]] std::string Header() const {
    const std::string file = Read("model.safetensors");
    uint64_t length = 0;
    std::memcpy(&length, file.data(), 8);
    return file.substr(8, length);
  }
  void SetHeader(const std::string& header) {
    const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
    const std::string data = Read("model.safetensors").substr(8 + Header().size());
    Remove("model.safetensors");  // overwriting makes some file systems wait for the disk
    Write("model.safetensors", std::string(length.data(), 8) + header + data);
  }
  static std::string Replaced(std::string text, std::string_view from, std::string_view to) {
    for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at)) {
      text.replace(at, from.size(), to);
      at += to.size();
    }
    return text;
  }
  void EditHeader(std::string_view from, std::string_view to) {
    SetHeader(Replaced(Header(), from, to));
  }
  void EditConfig(std::string_view from, std::string_view to) {
    Write("config.json", Replaced(Read("config.json"), from, to));
  }

  [[nodiscard]] ModelDescription Describe() const { return Must(ReadModelDescription(folder_)); }
  [[nodiscard]] absl::StatusOr<ModelWeights> Load() const {
    ASSIGN_OR_RETURN(const ModelDescription model, ReadModelDescription(folder_));
    return OpenWeights(folder_, model.spec);
  }

  test::TempDir temp_;
  fs::path folder_ = temp_.path() / "model";
};

TEST_F(FolderTest, SpecialTokensAreStringsObjectsOrNull) {
  Write("tokenizer_config.json", R"({"tokenizer_class": "LlamaTokenizerFast", "unk_token": null,
      "eos_token": {"content": "E"}, "add_bos_token": true, "model_max_length": Infinity,
      "extra_special_tokens": {"image_token": "I"}})");
  const TokenizerData data = Describe().tokenizer;
  EXPECT_EQ(data.special_tokens,
            (TextByName{{"bos_token", "<s>"}, {"eos_token", "E"}, {"image_token", "I"}}));
  EXPECT_THAT(data.tokenizer_config_json, testing::HasSubstr(R"(:"Infinity")"));
}

TEST_F(FolderTest, TheSpecialTokensMapOverridesOnlyAnOldConfig) {
  Write("special_tokens_map.json", R"({"eos_token": "map"})");
  Write("tokenizer_config.json", R"({"eos_token": "config"})");
  EXPECT_EQ(Describe().tokenizer.special_tokens["eos_token"], "map");
  Write("tokenizer_config.json", R"({"eos_token": "config", "added_tokens_decoder": {}})");
  EXPECT_EQ(Describe().tokenizer.special_tokens["eos_token"], "config");
}

TEST_F(FolderTest, EachSourceOfTemplatesHidesTheOlderOnes) {
  const auto templates = [this] { return Describe().tokenizer.chat_templates; };
  Remove("tokenizer_config.json");
  EXPECT_EQ(templates(), TextByName());
  Write("chat_template.json", R"({"chat_template": "legacy"})");
  EXPECT_EQ(templates(), (TextByName{{"default", "legacy"}}));
  Write("tokenizer_config.json", R"({"chat_template": [{"name": "default", "template": "a\r\n"},
                                                       {"name": "rag", "template": "b"}]})");
  EXPECT_EQ(templates(), (TextByName{{"default", "a\r\n"}, {"rag", "b"}}));
  Write("chat_template.jinja", "\xEF\xBB\xBFone\r\ntwo\rthree\n");
  Write("additional_chat_templates/tool_use.jinja", "tools");
  Write("additional_chat_templates/._tool_use.jinja", "Finder's");
  EXPECT_EQ(templates(), (TextByName{{"default", "one\ntwo\nthree\n"}, {"tool_use", "tools"}}));
}

TEST_F(FolderTest, SamplingAdviceIsTakenWhereItMakesSense) {
  const auto advice = [this](std::string_view text) {
    Write("generation_config.json", text);
    const GenerationDefaults got = Describe().defaults;
    return std::vector<std::optional<float>>{got.temperature, got.top_k, got.top_p, got.min_p,
                                             got.repetition_penalty};
  };
  EXPECT_THAT(advice(R"({"temperature": 0.7, "top_k": 20, "top_p": 0.8, "min_p": 0.05,
                         "repetition_penalty": 1.1})"),
              ElementsAre(0.7F, 20.0F, 0.8F, 0.05F, 1.1F));
  EXPECT_EQ(advice(R"({"do_sample": false, "temperature": 0.7})")[0], 0.0F);
  EXPECT_THAT(advice("{}"), testing::Each(std::nullopt));
  EXPECT_THAT(advice(R"({"temperature": NaN, "top_k": -1, "top_p": 1.5, "min_p": "0.1",
                         "repetition_penalty": 0})"),
              testing::Each(std::nullopt));
}

TEST_F(FolderTest, EndTokensAreThoseOfBothFilesThatTheModelHas) {
  Write("generation_config.json", R"({"eos_token_id": [7, 292, -1, 3, 7]})");
  EXPECT_THAT(Describe().defaults.end_tokens, ElementsAre(3, 7, 291));
  Remove("generation_config.json");
  EXPECT_THAT(Describe().defaults.end_tokens, ElementsAre(291));
}

TEST_F(FolderTest, WhatStandsInPlaceOfAMissingPartIsNamed) {
  struct Case {
    const char* removed;
    std::vector<std::string> added;
    Reason reason;
    const char* words;
  };
  for (const Case& each : std::vector<Case>{
           {"", {}, Reason::kModelNotFound, "is not a folder"},
           {"", {"notes.txt"}, Reason::kModelNotFound, "has no config.json"},
           {"", {"snapshots/abc/config.json"}, Reason::kModelNotFound, "under its snapshots/"},
           {"", {"m.gguf"}, kUnsupported, "GGUF"},
           {"", {"adapter_config.json", "adapter_model.bin"}, kUnsupported, "LoRA"},
           {"", {"params.json", "consolidated.00.pth"}, kUnsupported, "own layout"},
           {"config.json", {}, kCorrupt, "weights but no config.json"},
           {"tokenizer.json", {}, kCorrupt, "no tokenizer.json"},
           {"tokenizer.json", {"tokenizer.model"}, kUnsupported, "tokenizer.model but no"},
           {"model.safetensors", {"training_args.bin"}, kCorrupt, "neither model.safetensors"},
           {"model.safetensors", {"pytorch_model.bin"}, kUnsupported, "save_pretrained"},
           {"model.safetensors", {"m.pth"}, kUnsupported, "m.pth"},
           {"model.safetensors", {"model-1-of-2.safetensors"}, kCorrupt, "but no model."}}) {
    StartFrom("llama2");
    Remove(each.removed);
    for (const std::string& name : each.added) Write(name, "x");
    EXPECT_TRUE(FailsWith(Load(), each.reason, each.words));
  }
}

TEST_F(FolderTest, AFailedDownloadOfAnyFileIsExplained) {
  for (const char* name : {"config.json", "tokenizer.json", "tokenizer_config.json",
                           "generation_config.json", "chat_template.jinja", "model.safetensors"}) {
    StartFrom("qwen3");
    Write(name, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
    EXPECT_TRUE(FailsWith(Load(), kCorrupt, name, "Git LFS pointer", "`git lfs pull`"));
    Write(name, "\n<!DOCTYPE html>\n<title>Sign in</title>");
    EXPECT_TRUE(FailsWith(Load(), kCorrupt, name, "HTML page"));
    Write(name, "");
    EXPECT_TRUE(FailsWith(Load(), kCorrupt, name, "is empty"));
    Remove(name);
    fs::create_symlink("../blobs/gone", folder_ / name);
    EXPECT_TRUE(FailsWith(Load(), kCorrupt, name, "link to \"../blobs/gone\""));
    Remove(name);
    fs::create_directory(folder_ / name);
    EXPECT_TRUE(FailsWith(Load(), kCorrupt, name, "not a regular file"));
  }
}

TEST_F(FolderTest, AFileOfTheWrongLengthGivesBothSizes) {
  const std::string whole = Read("model.safetensors");
  const std::string should = fmt::format("should have {}", whole.size());
  Write("model.safetensors", whole.substr(0, 100000));
  EXPECT_TRUE(FailsWith(Load(), kCorrupt, "is cut: it has 100000 bytes", should));
  Write("model.safetensors", whole + "x");
  EXPECT_TRUE(FailsWith(Load(), kCorrupt, "too long", should));
  for (const int size : {1, 8, 9, 500}) {
    Write("model.safetensors", whole.substr(0, size));
    EXPECT_TRUE(FailsWith(Load(), kCorrupt, fmt::format("is cut: it has {} bytes", size)));
  }
}

TEST_F(FolderTest, AFileCutAfterOpeningFailsTheRead) {
  const Tensor norm = Must(Load()).final_norm;
  fs::resize_file(folder_ / "model.safetensors", 100);
  std::vector<float> row(norm.columns);
  EXPECT_TRUE(FailsWith(norm.ReadRows(0, row), Reason::kIoFailed, "was cut"));
}

TEST_F(FolderTest, AFaultInAHeaderIsNamed) {
  struct Case {
    const char* from;
    const char* to;
    Reason reason;
    const char* words;
  };
  for (const Case& each : std::vector<Case>{
           {"1.mlp.up_proj", "1.mlp.other", kCorrupt, "lack the tensor layers.1.mlp.up_proj"},
           {"lm_head", "score", kCorrupt, "lack the tensor lm_head.weight"},
           {"[64,80]", "[80,64]", kCorrupt, "shape [80, 64] but config.json calls for [64, 80]"},
           {"F16", "F8_E4M3", kUnsupported, "F8_E4M3"},
           {"F16", "F32", kCorrupt, "span 37376 bytes but needs 74752"},
           {"[0,", "[2,", kCorrupt, "a gap"},
           {"[37376,", "[37374,", kCorrupt, "an overlap"},
           {"[0,", "[-2,", kCorrupt, "bad offsets"},
           {"}", "]", kCorrupt, "not valid JSON"}}) {
    StartFrom("llama2");
    EditHeader(each.from, each.to);
    EXPECT_TRUE(FailsWith(Load(), each.reason, each.words));
  }
  Write("model.safetensors", std::string(1000, '\0'));
  EXPECT_TRUE(FailsWith(Load(), kCorrupt, "safetensors header"));
  Write("model.safetensors", "GGUF and the rest");
  EXPECT_TRUE(FailsWith(Load(), kUnsupported, "GGUF file under another name"));
}

TEST_F(FolderTest, AMissingShardIsNamed) {
  StartFrom("mistral");
  Remove("model-00002-of-00002.safetensors");
  EXPECT_TRUE(FailsWith(Load(), kCorrupt, "model-00002-of-00002.safetensors is missing"));
}

TEST_F(FolderTest, NamesMayLackTheModelPrefix) {
  EditHeader("\"model.", "\"");
  const LayerWeights layer = Must(Load()).layers[1];
  EXPECT_EQ(layer.key.weight.name, "layers.1.self_attn.k_proj.weight");
  EXPECT_EQ(layer.gate.weight.name, "layers.1.mlp.gate_proj.weight");
  EXPECT_EQ(layer.ffn_norm.name, "layers.1.post_attention_layernorm.weight");
}

TEST_F(FolderTest, ATiedModelUsesWhicheverOfThePairItsFilesHold) {
  EditConfig("\"vocab_size\"", R"("tie_word_embeddings": true, "vocab_size")");
  EXPECT_EQ(Must(Load()).head.value().name, "lm_head.weight");
  EditHeader("embed_tokens", "unused");
  const ModelWeights weights = Must(Load());
  EXPECT_EQ(weights.embedding.name, "lm_head.weight");
  EXPECT_FALSE(weights.head.has_value());
}

TEST_F(FolderTest, AMutatedHeaderIsRefusedOrStaysWithinTheFile) {
  StartFrom("llama-bias");
  const std::string original = Header();
  const ModelSpec spec = Describe().spec;
  std::mt19937 random(2);
  int accepted = 0;
  for (int round = 0; round < 500; ++round) {
    SetHeader(test::Mutate(original, random));
    const auto weights = OpenWeights(folder_, spec);
    if (!weights.ok()) {
      EXPECT_TRUE(FailsWith(weights, kCorrupt, "; ") || FailsWith(weights, kUnsupported, "; "));
      continue;
    }
    ++accepted;
    const int64_t data_start = 8 + std::ssize(Header());
    for (const Tensor& tensor : AllTensors(*weights)) {
      EXPECT_GE(tensor.offset, data_start);
      EXPECT_LE(tensor.offset + tensor.bytes(), tensor.source->size());
    }
  }
  EXPECT_GT(accepted, 0);
}

TEST(ShardNamesTest, AreDistinctAndSorted) {
  EXPECT_THAT(Must(ShardNames(R"({"weight_map": {"x": "b", "y": "a", "z": "b"}})")),
              ElementsAre("a", "b"));
  EXPECT_TRUE(FailsWith(ShardNames("{}"), kCorrupt, "weight_map"));
}

TEST(ShardNamesTest, MustStayInTheFolder) {
  for (const char* name :
       {R"("../a")", R"("/a")", R"("a/../../b")", R"("")", R"("a\u0000")", "7"}) {
    EXPECT_TRUE(FailsWith(ShardNames(fmt::format(R"({{"weight_map": {{"x": {}}}}})", name)),
                          kCorrupt, "inside the model's folder"));
  }
}

// At an odd offset, which a header's length may cause.
template <typename Bits>
Tensor TensorOf(ElementType type, const std::vector<Bits>& bits, int columns) {
  const test::TempDir temp;
  std::string bytes(1 + bits.size() * sizeof(Bits), '\0');
  std::memcpy(&bytes[1], bits.data(), bytes.size() - 1);
  return {.name = "sample",
          .type = type,
          .rows = static_cast<int>(bits.size()) / columns,
          .columns = columns,
          .source = Must(OpenFile(temp.Write("tensor", bytes))),
          .offset = 1};
}

TEST(TensorTest, EveryFinite16BitValueIsWidenedExactly) {
  for (const ElementType type : {ElementType::kF16, ElementType::kBf16}) {
    std::vector<uint16_t> patterns = {0, 0};
    std::vector<float> expected;
    for (int bits = 0; bits <= 0xFFFF; ++bits) {
      const float value = type == ElementType::kF16 ? HalfToFloat(bits) : Bf16ToFloat(bits);
      if (!std::isfinite(value)) continue;
      patterns.push_back(bits);
      expected.push_back(value);
    }
    std::vector<float> widened(expected.size());
    ASSERT_TRUE(IsOk(TensorOf(type, patterns, 2).ReadRows(1, widened)));
    EXPECT_TRUE(
        std::ranges::equal(std::as_bytes(std::span(widened)), std::as_bytes(std::span(expected))));
  }
}

TEST(TensorTest, FloatRowsAreReadFromTheGivenOne) {
  const std::vector<float> values = {1, 2, -3, 3.4e38F, 5, 6};
  std::vector<float> row(2);
  ASSERT_TRUE(IsOk(TensorOf(ElementType::kF32, values, 2).ReadRows(1, row)));
  EXPECT_THAT(row, ElementsAre(-3, 3.4e38F));
}

template <typename Bits>
void ExpectRefusedAnywhere(ElementType type, Bits bad) {
  constexpr int kSize = 40001;
  for (const int at : {0, 77, kSize - 1}) {
    std::vector<Bits> bits(kSize);
    bits[at] = bad;
    std::vector<float> out(kSize);
    EXPECT_TRUE(FailsWith(TensorOf(type, bits, kSize).ReadRows(0, out), kCorrupt, "sample", "NaN"));
  }
}

TEST(TensorTest, InfinityAndNanAreRefused) {
  for (const uint16_t bad : {0x7C00, 0xFE00}) ExpectRefusedAnywhere(ElementType::kF16, bad);
  for (const uint16_t bad : {0xFF80, 0x7FC0}) ExpectRefusedAnywhere(ElementType::kBf16, bad);
  for (const float bad : {INFINITY, NAN}) ExpectRefusedAnywhere(ElementType::kF32, bad);
}

}  // namespace
}  // namespace anelmd
