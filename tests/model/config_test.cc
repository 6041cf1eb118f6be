#include <cmath>
#include <map>

#include "daemon/model/description.h"
#include "tests/model/mutate.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

using test::FailsWith;
using test::Must;
using ::testing::Each;
using ::testing::ElementsAre;

absl::StatusOr<ModelSpec> Parse(std::string_view type, std::string_view keys = "") {
  return ParseModelConfig(
      fmt::format(R"({{"model_type": "{}"{}{}}})", type, keys.empty() ? "" : ", ", keys));
}

std::vector<int> Sizes(const ModelSpec& spec) {
  return {spec.vocab_size, spec.hidden_size, spec.ffn_size, spec.layers,
          spec.heads,      spec.kv_heads,    spec.head_dim, spec.context_length};
}

TEST(ConfigTest, AbsentKeysTakeTheFamilysDefaults) {
  EXPECT_THAT(Sizes(Must(Parse("llama"))), ElementsAre(32000, 4096, 11008, 32, 32, 32, 128, 2048));
  EXPECT_THAT(Sizes(Must(Parse("mistral"))),
              ElementsAre(32000, 4096, 14336, 32, 32, 8, 128, 131072));
  EXPECT_THAT(Sizes(Must(Parse("qwen2", R"("hidden_size": 1024)"))),
              ElementsAre(151936, 1024, 22016, 32, 32, 32, 32, 32768));
  EXPECT_THAT(Sizes(Must(Parse("qwen3", R"("hidden_size": 1024)"))),
              ElementsAre(151936, 1024, 22016, 32, 32, 32, 128, 32768));
  EXPECT_EQ(Must(Parse("llama")).norm_epsilon, 1e-6F);
  EXPECT_FALSE(Must(Parse("llama")).tied_head);
  EXPECT_EQ(Must(Parse("mistral", R"("num_key_value_heads": null)")).kv_heads, 32);
}

TEST(ConfigTest, BiasKeysCountOnlyInFamiliesThatReadThem) {
  const auto biases = [](std::string_view type, std::string_view keys) {
    const ModelSpec spec = Must(Parse(type, keys));
    return std::vector<int>{spec.qkv_bias, spec.attention_output_bias, spec.ffn_bias};
  };
  constexpr std::string_view kBoth = R"("attention_bias": true, "mlp_bias": true)";
  EXPECT_THAT(biases("llama", ""), ElementsAre(0, 0, 0));
  EXPECT_THAT(biases("llama", kBoth), ElementsAre(1, 1, 1));
  EXPECT_THAT(biases("mistral", kBoth), ElementsAre(0, 0, 0));
  EXPECT_THAT(biases("qwen2", R"("attention_bias": false)"), ElementsAre(1, 0, 0));
  EXPECT_THAT(biases("qwen3", kBoth), ElementsAre(1, 1, 0));
}

TEST(ConfigTest, WindowsFollowTheFamilysRule) {
  const auto windows = [](std::string_view type, const std::string& keys) {
    return Must(Parse(type, keys + R"("num_hidden_layers": 3)")).sliding_windows;
  };
  const std::string nine = R"("sliding_window": 9, "max_window_layers": 1, )";
  const std::string enabled = R"("use_sliding_window": true, )";
  const std::string listed =
      R"("layer_types": ["sliding_attention", "full_attention", "sliding_attention"], )";
  EXPECT_THAT(windows("llama", nine), ElementsAre(0, 0, 0));
  EXPECT_THAT(windows("mistral", ""), ElementsAre(4096, 4096, 4096));
  EXPECT_THAT(windows("mistral", R"("sliding_window": null, )"), ElementsAre(0, 0, 0));
  EXPECT_THAT(windows("mistral", nine + listed), ElementsAre(9, 0, 9));
  EXPECT_THAT(windows("qwen2", nine), ElementsAre(0, 0, 0));
  EXPECT_THAT(windows("qwen2", nine + enabled), ElementsAre(0, 9, 9));
  EXPECT_THAT(windows("qwen3", nine + enabled + listed), ElementsAre(9, 0, 9));
}

// The expected values are LlamaRotaryEmbedding's in transformers 5.17. PyTorch's pow may be one
// unit in the last place off, which the comparison allows.
void ExpectRope(const std::string& keys, const std::vector<float>& frequencies,
                float attention_factor, int context_length) {
  const ModelSpec spec = Must(Parse("llama", R"("head_dim": 20, )" + keys));
  EXPECT_THAT(spec.rope.inverse_frequencies, testing::Pointwise(testing::FloatEq(), frequencies));
  EXPECT_FLOAT_EQ(spec.rope.attention_factor, attention_factor);
  EXPECT_EQ(spec.context_length, context_length);
}

TEST(RopeTest, ThetaIsFoundWhereEitherVersionPutsIt) {
  for (const char* keys :
       {R"("rope_theta": 1000000, "rope_scaling": null)",
        R"("rope_theta": 5, "rope_scaling": {}, "rope_parameters": {"rope_theta": 1e6})",
        R"("rope_theta": 1e6, "rope_parameters": {"rope_theta": 5},
           "rope_scaling": {"rope_type": "default", "type": "dynamic"})"}) {
    ExpectRope(keys,
               {1.0F, 0.25118864F, 0.06309573F, 0.015848929F, 0.0039810715F, 0.001F, 0.00025118855F,
                6.3095744e-05F, 1.584893e-05F, 3.981073e-06F},
               1, 2048);
  }
}

TEST(RopeTest, LinearScalingSlowsEveryPairAndLengthensTheContext) {
  ExpectRope(R"("rope_scaling": {"type": "linear", "factor": 3.0})",
             {0.33333334F, 0.1327024F, 0.052829772F, 0.021031909F, 0.008372954F, 0.0033333332F,
              0.0013270235F, 0.0005282978F, 0.00021031911F, 8.372957e-05F},
             1, 3 * 2048);
}

TEST(RopeTest, Llama3ScalingKeepsTheStatedContext) {
  ExpectRope(R"("rope_theta": 500000.0, "max_position_embeddings": 131072,
                "rope_scaling": {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0,
                    "high_freq_factor": 4.0, "original_max_position_embeddings": 8192})",
             {1.0F, 0.2692173F, 0.07247796F, 0.019512322F, 0.0052530556F, 0.0004295567F,
              1.1897833e-05F, 3.2031044e-06F, 8.623309e-07F, 2.3215452e-07F},
             1, 131072);
}

TEST(RopeTest, YarnStretchesTheTrainedContext) {
  ExpectRope(R"("rope_theta": 1e6, "max_position_embeddings": 40960, "rope_scaling":
                {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768})",
             {1.0F, 0.25118864F, 0.06309573F, 0.015848929F, 0.0032346207F, 0.00062500004F,
              0.000109894994F, 1.5773936e-05F, 3.9622323e-06F, 9.952682e-07F},
             1.1386294F, 131072);
}

TEST(RopeTest, YarnHonoursItsOptions) {
  ExpectRope(R"("max_position_embeddings": 12288, "rope_parameters": {"rope_type": "yarn",
                "rope_theta": 150000.0, "factor": null, "original_max_position_embeddings": 4096,
                "beta_fast": 16.0, "beta_slow": 2.0, "truncate": false, "mscale": 1.0,
                "mscale_all_dim": 0.5})",
             {1.0F, 0.30366227F, 0.09221079F, 0.028000938F, 0.00561312F, 0.00086066296F,
              0.00026135083F, 7.936242e-05F, 2.4099369e-05F, 7.3180727e-06F},
             1.0520704F, 12288);
  const ModelSpec spec =
      Must(Parse("llama", R"("rope_scaling": {"type": "yarn", "attention_factor": 1.5})"));
  EXPECT_EQ(spec.rope.attention_factor, 1.5F);
}

struct Refusal {
  const char* keys;
  const char* named;
  const char* type = "llama";
};

TEST(ConfigTest, WhatWeLackIsRefusedByName) {
  for (const Refusal& refusal : std::vector<Refusal>{
           {"", "gemma3", "gemma3"},
           {R"("num_experts": 128)", "mixture-of-experts architecture \"qwen3_moe", "qwen3_moe"},
           {R"("vision_config": {"depth": 2})", "multimodal architecture \"llava", "llava"},
           {R"("architectures": ["LlamaForSequenceClassification"])", "SequenceClassification"},
           {R"("rope_scaling": {"type": "dynamic", "factor": 2})", "dynamic"},
           {R"("rope_parameters": {"rope_type": "longrope"})", "longrope"},
           {R"("rope_parameters": {"full_attention": {}})", "each layer type"},
           {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5"},
           {R"("rope_parameters": {"partial_rotary_factor": 0.25})", "is 0.25"},
           {R"("hidden_act": "gelu")", "gelu"},
           {R"("is_causal": false)", "is_causal"},
           {R"("layer_types": ["linear_attention"])", "linear_attention", "qwen3"},
           {R"("quantization_config": {"quant_method": "awq"})", "awq"},
           {R"("quantization_config": {"load_in_8bit": true})", "load_in_8bit"},
           {R"("quantization": {"bits": 4}, "quantization_config": {"bits": 4})", "MLX"},
           {R"("num_hidden_layers": 4294967298)", "over anelm's limit of 1024"},
           {R"("vocab_size": 1000000, "hidden_size": 8192)", "1000000 x 8192"}}) {
    EXPECT_TRUE(
        FailsWith(Parse(refusal.type, refusal.keys), Reason::kModelUnsupported, refusal.named));
  }
  EXPECT_TRUE(FailsWith(ParseModelConfig("{}"), Reason::kModelUnsupported, "model_type"));
}

TEST(ConfigTest, AnImpossibleValueIsNamed) {
  for (const Refusal& refusal : std::vector<Refusal>{
           {R"("num_attention_heads": 0)", "num_attention_heads in config.json is 0"},
           {R"("hidden_size": "4096")", "hidden_size"},
           {R"("vocab_size": 1.5)", "vocab_size"},
           {R"("num_key_value_heads": 5)", "divisor of the 32"},
           {R"("head_dim": 7)", "head_dim of 7"},
           {R"("hidden_size": 8)", "head_dim of 0"},
           {R"("rms_norm_eps": NaN)", "rms_norm_eps"},
           {R"("tie_word_embeddings": "false")", "true or false"},
           {R"("rope_theta": null)", "rope_theta in config.json is null"},
           {R"("rope_scaling": 4)", "rope_scaling"},
           {R"("rope_scaling": {"type": "linear"})", "factor in config.json is absent"},
           {R"("layer_types": ["full_attention"])", "32 layers", "qwen2"}}) {
    EXPECT_TRUE(FailsWith(Parse(refusal.type, refusal.keys), Reason::kModelCorrupt, refusal.named));
  }
}

TEST(ConfigTest, ReadsTextAsPythonAndEditorsWriteIt) {
  const ModelSpec spec = Must(ParseModelConfig(
      "\xEF\xBB\xBF{\r\n\"limits\": [Infinity, -Infinity, NaN],\r\n\"note\": \"NaN \\\" "
      "[\\\\\",\r\n"
      "\"architectures\": [\"LLaMAForCausalLM\"], \"quantization_config\": null,\r\n"
      "\"model_type\": \"llama\", \"hidden_size\": 2048.0}\r\n\r\n"));
  EXPECT_EQ(spec.hidden_size, 2048);
}

TEST(ConfigTest, BrokenTextIsExplained) {
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {" \n", "is empty"},
           {"[]", "JSON object"},
           {"{\n\"a\": 1,\n}", "line 3"},
           {R"({"model_type": "lla)", "is cut"},
           {R"({"a": 1e999})", "too large"},
           {"\xFF\xFE{", "UTF-16"},
           {R"({"a": )" + std::string(1'000'000, '['), "levels deep"}}) {
    EXPECT_TRUE(FailsWith(ParseModelConfig(text), Reason::kModelCorrupt, "config.json", cause));
  }
}

void ExpectSound(const ModelSpec& spec) {
  ASSERT_THAT(Sizes(spec), Each(testing::Gt(0)));
  EXPECT_EQ(spec.heads % spec.kv_heads, 0);
  EXPECT_EQ(2 * std::ssize(spec.rope.inverse_frequencies), spec.head_dim);
  EXPECT_EQ(std::ssize(spec.sliding_windows), spec.layers);
  EXPECT_TRUE(std::isnormal(spec.norm_epsilon) && std::isnormal(spec.rope.attention_factor));
  for (const float frequency : spec.rope.inverse_frequencies) EXPECT_TRUE(std::isfinite(frequency));
}

TEST(ConfigTest, AMutatedConfigIsSoundOrRefused) {
  std::mt19937 random(1);
  int accepted = 0;
  for (const char* name : {"llama3", "mistral", "qwen2", "qwen3", "llama-bias"}) {
    const std::string original = test::Slurp(test::DataPath("models") / name / "config.json");
    for (int round = 0; round < 1000; ++round) {
      const std::string text = test::Mutate(original, random);
      SCOPED_TRACE(text);
      if (const auto spec = ParseModelConfig(text); spec.ok()) {
        ExpectSound(*spec);
        ++accepted;
      } else {
        EXPECT_TRUE(FailsWith(spec, Reason::kModelCorrupt, "; ") ||
                    FailsWith(spec, Reason::kModelUnsupported, "; "));
      }
    }
  }
  EXPECT_GT(accepted, 500);
}

TEST(ConfigTest, PublishedConfigsAreReadOrRefusedByName) {
  const auto samples = test::ModelSamples();
  if (!samples) GTEST_SKIP() << "ANELM_MODEL_SAMPLES is not set";
  struct Expected {
    int64_t parameters;  // as transformers counts them
    int context_length;
    double theta;
  };
  const std::map<std::string, Expected> readable = {
      {"Llama-2-7b-hf", {6738415616, 4096, 1e4}},
      {"Llama-3.2-3B", {3212749824, 131072, 5e5}},
      {"Mistral-7B-Instruct-v0.3", {7248023552, 32768, 1e6}},
      {"Qwen2.5-7B-Instruct", {7615616512, 32768, 1e6}},
      {"Qwen3-0.6B-finetune", {596049920, 40960, 1e6}},
      {"SmolLM2-135M-finetune-transformers5", {134515008, 8192, 1e5}}};
  size_t read = 0;
  for (const auto& file : std::filesystem::directory_iterator(*samples / "configs")) {
    const std::string name = file.path().stem().string();
    SCOPED_TRACE(name);
    const auto result = ParseModelConfig(test::Slurp(file.path()));
    if (name.ends_with("bnb4bit")) {
      EXPECT_TRUE(FailsWith(result, Reason::kModelUnsupported, "bitsandbytes"));
      continue;
    }
    const ModelSpec spec = Must(result);
    ExpectSound(spec);
    if (!readable.contains(name)) continue;
    const Expected& expected = readable.at(name);
    EXPECT_EQ(CountParameters(spec), expected.parameters);
    EXPECT_EQ(spec.context_length, expected.context_length);
    EXPECT_FLOAT_EQ(spec.rope.inverse_frequencies[1],
                    std::pow(expected.theta, -2.0 / spec.head_dim));
    EXPECT_THAT(spec.sliding_windows, Each(0));
    ++read;
  }
  EXPECT_EQ(read, readable.size());
}

}  // namespace
}  // namespace anelmd
