#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"

// The meta.yaml of a bundle: a model that ANEMLL has converted for Core ML.
namespace anelmd {

inline constexpr std::string_view kBundleMetaFile = "meta.yaml";

// The names that one part may have, best first, without an extension. None holds a slash.
using PartNames = std::vector<std::string>;

struct BundleMeta {
  std::string version;       // of the converter; empty if it is not given
  std::string architecture;  // "llama", "qwen2" or "qwen3"
  int context = 0;
  int batch = 0;
  std::string weights;  // of the layers, such as "lut6" or "fp16"

  // A monolithic bundle has one chunk, and neither of the others.
  PartNames embeddings, head;
  std::vector<PartNames> chunks;

  bool argmax = false;          // the head gives the winner of each of its parts, and no logits
  int vocab_size = 0;           // 0 if it is not given
  std::vector<int> head_parts;  // their widths; empty if they are not given
  // Whether its converter vouches for the `prefill` function.
  bool promises_prefill = false;

  // What its author recommends.
  std::optional<bool> do_sample;
  std::optional<double> temperature, top_p, top_k;

  [[nodiscard]] bool monolithic() const { return embeddings.empty(); }
};

// MODEL_UNSUPPORTED names a layout whose contract we do not know. `file` is for messages.
absl::StatusOr<BundleMeta> ParseBundleMeta(std::string_view text, std::string_view file);
absl::StatusOr<BundleMeta> ReadBundleMeta(const std::filesystem::path& folder);

// Whether its `infer` function applies the final norm after every chunk, unlike its `prefill`.
bool NormsEveryChunk(const BundleMeta& meta);

// The faults that its converter is known to build in, each with what to do. One of them shows only
// in the number of layers, which is 0 until the bundle is loaded.
std::vector<std::string> DefectsOf(const BundleMeta& meta, int layers = 0);

}  // namespace anelmd
