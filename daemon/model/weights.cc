#include "daemon/model/weights.h"

#include <algorithm>
#include <map>
#include <set>

#include "daemon/model/folder.h"
#include "daemon/model/gguf_file.h"
#include "daemon/model/json.h"
#include "daemon/model/safetensors.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSingleFile = "model.safetensors";
constexpr std::string_view kIndexFile = "model.safetensors.index.json";
constexpr std::string_view kBodyPrefix = "model.";
constexpr size_t kMaxShards = 1024;

bool StaysInFolder(std::string_view name) {
  const auto is_odd = [](unsigned char letter) { return letter < ' ' || letter == '\\'; };
  if (name.empty() || name.size() > 255 || name.starts_with('/')) return false;
  if (std::any_of(name.begin(), name.end(), is_odd)) return false;
  const fs::path path(name);
  return std::none_of(path.begin(), path.end(), [](const fs::path& part) {
    return part.empty() || part == "." || part == "..";
  });
}

absl::StatusOr<std::vector<std::string>> ShardsIn(const Json& index, std::string_view file) {
  std::set<std::string> names;
  for (const auto& [tensor, shard] : index["weight_map"].Members()) {
    const std::string_view name = shard.AsString().value_or("");
    if (!StaysInFolder(name)) {
      return Damaged(file, fmt::format("names the shard {}, which is not a file inside the "
                                       "model's folder",
                                       shard.Excerpt()));
    }
    names.emplace(name);
    if (names.size() > kMaxShards) {
      return Damaged(file, fmt::format("names more than {} shards", kMaxShards));
    }
  }
  if (names.empty()) return Damaged(file, "has no weight_map that names a shard");
  return std::vector<std::string>(names.begin(), names.end());
}

absl::StatusOr<std::vector<std::string>> WeightFiles(const fs::path& folder) {
  if (HasEntry(folder / kSingleFile)) return std::vector{std::string(kSingleFile)};
  ASSIGN_OR_RETURN(const Json index, ReadOptionalJson(folder / kIndexFile));
  if (!index.present()) return ExplainMissingWeights(folder);
  return ShardsIn(index, (folder / kIndexFile).string());
}

std::optional<ElementType> ElementTypeOf(std::string_view dtype) {
  if (dtype == "F32") return ElementType::kF32;
  if (dtype == "F16") return ElementType::kF16;
  if (dtype == "BF16") return ElementType::kBf16;
  return std::nullopt;
}

std::string ShapeText(const std::vector<int64_t>& shape) {
  if (shape.size() > 8) return fmt::format("of {} dimensions", shape.size());
  std::string text;
  for (const int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  return fmt::format("[{}]", text);
}

// The tensors of all of a model's files. Names here leave out the "model." prefix, which a
// checkpoint of the bare decoder lacks.
class Checkpoint {
 public:
  static absl::StatusOr<Checkpoint> Open(const fs::path& folder) {
    ASSIGN_OR_RETURN(const std::vector<std::string> files, WeightFiles(folder));
    Checkpoint checkpoint;
    checkpoint.folder_ = folder.string();
    for (const std::string& file : files) {
      ASSIGN_OR_RETURN(std::vector<StoredTensor> tensors, ListSafetensors(folder / file));
      for (StoredTensor& tensor : tensors) {
        const std::string name =
            tensor.name.substr(tensor.name.starts_with(kBodyPrefix) ? kBodyPrefix.size() : 0);
        checkpoint.tensors_[name] = std::move(tensor);
      }
    }
    return checkpoint;
  }

  [[nodiscard]] bool Has(const std::string& name) const { return tensors_.contains(name); }

  // `shape` has one size for a vector, or two for a matrix.
  [[nodiscard]] absl::StatusOr<Tensor> Find(const std::string& name,
                                            const std::vector<int64_t>& shape) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) {
      return Error(Reason::kModelCorrupt,
                   "the weights in {} lack the tensor {}, which config.json calls for; download "
                   "both again from one revision of the model",
                   folder_, name);
    }
    const StoredTensor& stored = found->second;
    const std::optional<ElementType> type = ElementTypeOf(stored.dtype);
    if (!type) {
      return Error(Reason::kModelUnsupported,
                   "the tensor {} in {} has the dtype {}, which anelm does not read; use the "
                   "model in F32, F16 or BF16",
                   stored.name, folder_, QuoteName(stored.dtype));
    }
    if (stored.shape != shape) {
      return Error(Reason::kModelCorrupt,
                   "the tensor {} in {} has the shape {} but config.json calls for {}; download "
                   "both again from one revision of the model",
                   stored.name, folder_, ShapeText(stored.shape), ShapeText(shape));
    }
    Tensor tensor{.name = stored.name,
                  .type = *type,
                  .rows = shape.size() == 1 ? 1 : static_cast<int>(shape.front()),
                  .columns = static_cast<int>(shape.back()),
                  .source = stored.source,
                  .offset = stored.offset};
    if (tensor.bytes() != stored.bytes) {
      return Error(Reason::kModelCorrupt,
                   "the tensor {} in {} has offsets that span {} bytes but needs {}; download "
                   "the model again",
                   stored.name, folder_, stored.bytes, tensor.bytes());
    }
    return tensor;
  }

  [[nodiscard]] absl::StatusOr<Linear> FindLinear(const std::string& name, int outputs, int inputs,
                                                  bool biased) const {
    Linear linear;
    ASSIGN_OR_RETURN(linear.weight, Find(name + ".weight", {outputs, inputs}));
    if (biased) {
      ASSIGN_OR_RETURN(linear.bias, Find(name + ".bias", {outputs}));
    }
    return linear;
  }

 private:
  std::string folder_;
  std::map<std::string, StoredTensor> tensors_;
};

absl::StatusOr<LayerWeights> FindLayer(const Checkpoint& checkpoint, const ModelSpec& spec,
                                       int index) {
  const auto norm = [&](std::string_view name, int size) {
    return checkpoint.Find(fmt::format("layers.{}.{}.weight", index, name), {size});
  };
  const auto linear = [&](std::string_view name, int outputs, int inputs, bool biased) {
    return checkpoint.FindLinear(fmt::format("layers.{}.{}", index, name), outputs, inputs, biased);
  };
  const int hidden = spec.hidden_size;
  const int query_size = spec.heads * spec.head_dim;
  const int key_size = spec.kv_heads * spec.head_dim;

  LayerWeights layer;
  ASSIGN_OR_RETURN(layer.attention_norm, norm("input_layernorm", hidden));
  ASSIGN_OR_RETURN(layer.query, linear("self_attn.q_proj", query_size, hidden, spec.qkv_bias));
  ASSIGN_OR_RETURN(layer.key, linear("self_attn.k_proj", key_size, hidden, spec.qkv_bias));
  ASSIGN_OR_RETURN(layer.value, linear("self_attn.v_proj", key_size, hidden, spec.qkv_bias));
  ASSIGN_OR_RETURN(layer.attention_output,
                   linear("self_attn.o_proj", hidden, query_size, spec.attention_output_bias));
  if (spec.qk_norm) {
    ASSIGN_OR_RETURN(layer.query_norm, norm("self_attn.q_norm", spec.head_dim));
    ASSIGN_OR_RETURN(layer.key_norm, norm("self_attn.k_norm", spec.head_dim));
  }
  ASSIGN_OR_RETURN(layer.ffn_norm, norm("post_attention_layernorm", hidden));
  ASSIGN_OR_RETURN(layer.gate, linear("mlp.gate_proj", spec.ffn_size, hidden, spec.ffn_bias));
  ASSIGN_OR_RETURN(layer.up, linear("mlp.up_proj", spec.ffn_size, hidden, spec.ffn_bias));
  ASSIGN_OR_RETURN(layer.down, linear("mlp.down_proj", hidden, spec.ffn_size, spec.ffn_bias));
  return layer;
}

}  // namespace

absl::StatusOr<ModelWeights> OpenWeights(const fs::path& path, const ModelSpec& spec) {
  if (NamesOneFile(path)) {
    ASSIGN_OR_RETURN(const GgufFile file, GgufFile::Open(path));
    return WeightsFromGguf(file, spec);
  }
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, Checkpoint::Open(path));
  const std::string embedding = "embed_tokens.weight";
  const std::string head = "lm_head.weight";
  const std::vector<int64_t> table = {spec.vocab_size, spec.hidden_size};

  // A tied pair may be saved under either name. Where both are there, transformers ties them
  // only if they are equal, so using both gives its results without reading either.
  const bool head_only = spec.tied_head && checkpoint.Has(head) && !checkpoint.Has(embedding);
  ModelWeights weights;
  ASSIGN_OR_RETURN(weights.embedding, checkpoint.Find(head_only ? head : embedding, table));
  if (!spec.tied_head || (checkpoint.Has(head) && !head_only)) {
    ASSIGN_OR_RETURN(weights.head, checkpoint.Find(head, table));
  }
  for (int index = 0; index < spec.layers; ++index) {
    ASSIGN_OR_RETURN(weights.layers.emplace_back(), FindLayer(checkpoint, spec, index));
  }
  ASSIGN_OR_RETURN(weights.final_norm, checkpoint.Find("norm.weight", {spec.hidden_size}));
  return weights;
}

absl::StatusOr<std::vector<std::string>> ShardNames(std::string_view index_json) {
  ASSIGN_OR_RETURN(const Json index, Json::ParseObject(index_json, kIndexFile));
  return ShardsIn(index, kIndexFile);
}

}  // namespace anelmd
