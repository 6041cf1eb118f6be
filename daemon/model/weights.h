#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/base/status.h"
#include "daemon/model/element_type.h"
#include "daemon/model/spec.h"

namespace anelmd {

// A row-major matrix that stays in its file until it is read. A vector is one row.
// Cheap to copy, and safe to read from many threads.
struct Tensor {
  std::string name;  // as the file has it, for messages
  ElementType type = ElementType::kF32;
  int rows = 0;
  int columns = 0;
  std::shared_ptr<const ByteSource> source;
  int64_t offset = 0;
  // If not 0, the file has the rows (a vector's columns) of each head of this size in the order of
  // RoPE's pairs: 0, size / 2, 1, size / 2 + 1 and so on. Reading undoes that.
  int paired_head = 0;

  [[nodiscard]] int64_t bytes() const;

  // Reads whole rows of any type from `first_row` on, widened exactly, until `out` is full.
  // MODEL_CORRUPT if a value is NaN or infinite.
  absl::Status ReadRows(int first_row, std::span<float> out) const;

  // The same for a quantised matrix, whose values stay as they are stored.
  absl::Status ReadBlocks(int first_row, std::span<QuantBlock> out) const;
};

// y = weight * x + bias, so the weight has one row for each output.
struct Linear {
  Tensor weight;
  std::optional<Tensor> bias;
};

struct LayerWeights {
  Tensor attention_norm;
  Linear query, key, value, attention_output;
  std::optional<Tensor> query_norm, key_norm;
  Tensor ffn_norm;
  Linear gate, up, down;
};

struct ModelWeights {
  Tensor embedding;
  std::vector<LayerWeights> layers;
  Tensor final_norm;
  // Absent when the embedding serves as the head. Go by this, not by ModelSpec::tied_head: as in
  // transformers, a head that the files hold is used even when the config calls it tied.
  std::optional<Tensor> head;
  // Whether the file was made for running, so that even its 16-bit types are a user's choice.
  bool types_are_chosen = false;
};

// Opens a folder's safetensors files, single or sharded, or a GGUF file, and reads only headers.
// On success every tensor that `spec` calls for is there, whole, and of the right shape.
absl::StatusOr<ModelWeights> OpenWeights(const std::filesystem::path& path, const ModelSpec& spec);

// The distinct file names that the text of a model.safetensors.index.json refers to, sorted.
// MODEL_CORRUPT if one would leave the model's folder.
absl::StatusOr<std::vector<std::string>> ShardNames(std::string_view index_json);

}  // namespace anelmd
