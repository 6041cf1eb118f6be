#pragma once

#include <gmock/gmock.h>

#include <chrono>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "daemon/hub/hub.h"
#include "tests/hub/fake_hub.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {

inline constexpr const char* kRepo = FakeHub::kRepo;
inline constexpr const char* kWeights = "model.safetensors";
inline constexpr int kWeightBytes = 100'000;

inline std::string RandomBytes(unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(kWeightBytes, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

// Only files that a pull should fetch.
inline Files TinyModel() {
  return {{"config.json", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"],
              "vocab_size": 32, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1,
              "num_attention_heads": 2, "max_position_embeddings": 64})"},
          {"generation_config.json", R"({"eos_token_id": 2})"},
          {"tokenizer.json", R"({"model": {}})"},
          {"tokenizer_config.json", R"({"eos_token": "</s>"})"},
          {"chat_template.jinja", "hello\n"},
          {kWeights, RandomBytes(1)}};
}

// An empty cache, and a Hub that holds TinyModel(). Waits are recorded and take no time.
class HubFixture : public ::testing::Test {
 protected:
  absl::StatusOr<ModelLocation> Pull(std::string_view name = kRepo,
                                     ModelParts parts = ModelParts::kEverything) {
    return Hub(settings_, patience_).Pull(name, parts, on_progress_, cancellation_);
  }

  [[nodiscard]] absl::StatusOr<ModelLocation> Find(
      std::string_view name = kRepo, ModelParts parts = ModelParts::kEverything) const {
    return Hub(settings_).Find(name, parts);
  }

  [[nodiscard]] std::filesystem::path Blob(const std::string& path) const {
    return repo_ / "blobs" / BlobName(path, files_.at(path));
  }
  [[nodiscard]] std::filesystem::path PartialWeights() const {
    return Blob(kWeights) += ".incomplete";
  }

  // Compared without printing, since weights are long.
  static bool Holds(const ModelLocation& model, const Files& expected) {
    Files found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(model.folder)) {
      if (entry.is_directory()) continue;
      found[entry.path().lexically_relative(model.folder).string()] = Slurp(entry.path());
    }
    return found == expected;
  }

  TempDir dir_;
  FakeHub server_;
  Files files_ = TinyModel();
  std::string commit_ = server_.Publish(files_);
  HubSettings settings_{
      .endpoint = server_.url(), .cache = dir_.path() / "hub", .token_file = dir_.path() / "token"};
  std::filesystem::path repo_ = settings_.cache / "models--acme--tiny";
  std::vector<int64_t> waits_ms_;
  Patience patience_{.wait = [this](std::chrono::milliseconds wait, const Cancellation&) {
    waits_ms_.push_back(wait.count());
  }};
  std::vector<Progress> reports_;
  ProgressCallback on_progress_ = [this](const Progress& report) { reports_.push_back(report); };
  Cancellation cancellation_;
};

}  // namespace anelmd::test
