#include "daemon/backend/cpu/packed_model.h"

#include <algorithm>
#include <map>

#include "daemon/backend/cpu/panel_packer.h"
#include "daemon/backend/cpu/thread_pool.h"
#include "daemon/platform/memory.h"

namespace anelmd::cpu {
namespace {

enum class Role : uint8_t { kLayer, kHead, kLookup };

// One matrix: where it comes from, and where it goes.
struct Part {
  Linear source;
  PackedLinear* target;
  Role role = Role::kLayer;
  size_t offset = 0;  // in the model's memory
};

// In the order that a step reads them.
std::vector<Part> ListParts(const ModelWeights& weights, PackedModel& model) {
  model.layers.resize(weights.layers.size());
  std::vector<Part> parts;
  for (size_t i = 0; i < weights.layers.size(); ++i) {
    const LayerWeights& from = weights.layers[i];
    PackedLayer& to = model.layers[i];
    parts.insert(parts.end(), {{from.query, &to.query},
                               {from.key, &to.key},
                               {from.value, &to.value},
                               {from.attention_output, &to.attention_output},
                               {from.gate, &to.gate},
                               {from.up, &to.up},
                               {from.down, &to.down}});
  }
  parts.push_back({{weights.head.value_or(weights.embedding), {}}, &model.head, Role::kHead});
  if (weights.head) parts.push_back({{weights.embedding, {}}, &model.embedding, Role::kLookup});
  return parts;
}

// A tensor that is quantised already stays as it is, since a second rounding costs more than the
// first.
WeightFormat ChooseFormat(const Part& part, WeightsChoice choice) {
  const ElementType type = part.source.weight.type;
  if (IsQuantized(type) || choice == WeightsChoice::kFp16) return FormatFor(type);
  // The head's errors reach the logits undiluted.
  const bool narrow = choice == WeightsChoice::kInt4 && part.role != Role::kHead;
  return narrow ? WeightFormat::kQ4_0 : WeightFormat::kInt8;
}

// As users know it.
std::string_view FormatName(const Part& part) {
  const ElementType type = part.source.weight.type;
  const WeightFormat format = part.target->weight.format();
  if (IsQuantized(type)) return TraitsOf(type).name;
  if (IsQuantized(format)) return format == WeightFormat::kInt8 ? "int8" : "int4";
  return format == WeightFormat::kF16 ? "fp16" : "bf16";
}

WeightsChoice Resolve(WeightsChoice choice, const ModelWeights& weights) {
  return choice == WeightsChoice::kAuto && weights.types_are_chosen ? WeightsChoice::kFp16 : choice;
}

// Gives each part its format and place, and returns the bytes of all.
size_t LayOut(std::span<Part> parts, WeightsChoice choice, PackedModel& model) {
  std::map<std::string, int64_t> bytes_by_name, layer_values_by_name;
  size_t bytes = 0;
  for (Part& part : parts) {
    const Tensor& tensor = part.source.weight;
    const WeightFormat format = ChooseFormat(part, choice);
    part.target->weight = {format, tensor.rows, tensor.columns};
    part.offset = bytes;
    bytes += part.target->weight.bytes();

    const std::string name(FormatName(part));
    bytes_by_name[name] += static_cast<int64_t>(part.target->weight.bytes());
    if (part.role == Role::kLayer) layer_values_by_name[name] += tensor.rows * tensor.columns;
    if (part.role == Role::kLookup) continue;
    (IsQuantized(format) ? model.input_forms.quantized : model.input_forms.floats) = true;
  }
  const auto count = [](const auto& entry) { return entry.second; };
  model.format_name = std::ranges::max_element(layer_values_by_name, {}, count)->first;
  model.bytes_by_format.assign(bytes_by_name.begin(), bytes_by_name.end());
  return bytes;
}

std::optional<WeightKey> KeyOf(std::span<const Part> parts) {
  WeightKey key{.recipe = fmt::format("packing {} {}\n", kPackingVersion, kByteFlip)};
  const Origin* last = nullptr;
  for (const Part& part : parts) {
    const Tensor& tensor = part.source.weight;
    const Origin* origin = OriginOf(*tensor.source);
    if (origin == nullptr) return std::nullopt;
    if (last == nullptr) key.origin = *origin;
    if (std::exchange(last, origin) != origin) {
      key.recipe += fmt::format("{} {}\n", origin->path.string(), origin->stamp);
    }
    key.recipe +=
        fmt::format("{} {}x{} {} {}\n", tensor.offset, tensor.rows, tensor.columns,
                    static_cast<int>(tensor.type), static_cast<int>(part.target->weight.format()));
  }
  return key;
}

absl::StatusOr<PackedBytes> PackMatrices(const Kernels& kernels, std::span<const Part> parts,
                                         size_t bytes, ThreadPool& pool,
                                         const PackOptions& options) {
  ASSIGN_OR_RETURN(PageBuffer buffer, PageBuffer::Allocate(bytes));
  Progress progress{Progress::Stage::kLoading, 0, static_cast<int64_t>(bytes)};
  for (const Part& part : parts) {
    if (options.cancellation != nullptr) RETURN_IF_ERROR(options.cancellation->Check());
    const PackedMatrix& matrix = part.target->weight;
    std::vector packers(pool.threads(), PanelPacker(kernels, part.source.weight, matrix.format()));
    std::vector<absl::Status> results(pool.threads());
    pool.Run(matrix.panels(), [&](int panel, int thread) {
      std::byte* out = buffer.data() + part.offset + panel * matrix.panel_bytes();
      if (results[thread].ok()) results[thread] = packers[thread].Pack(panel, out);
    });
    for (const absl::Status& result : results) RETURN_IF_ERROR(result);
    progress.done += static_cast<int64_t>(matrix.bytes());
    if (options.progress) options.progress(progress);
  }
  const auto owner = std::make_shared<const PageBuffer>(std::move(buffer));
  return PackedBytes{{owner->data(), bytes}, owner};
}

absl::StatusOr<std::vector<float>> ReadVector(const Tensor& tensor) {
  std::vector<float> values(tensor.columns);
  RETURN_IF_ERROR(tensor.ReadRows(0, values));
  return values;
}

// They are too few to be worth keeping in the cache.
absl::Status ReadVectors(const ModelWeights& weights, std::span<const Part> parts,
                         PackedModel& model) {
  for (size_t i = 0; i < weights.layers.size(); ++i) {
    const LayerWeights& from = weights.layers[i];
    PackedLayer& to = model.layers[i];
    ASSIGN_OR_RETURN(to.attention_norm, ReadVector(from.attention_norm));
    ASSIGN_OR_RETURN(to.ffn_norm, ReadVector(from.ffn_norm));
    if (from.query_norm && from.key_norm) {
      ASSIGN_OR_RETURN(to.query_norm, ReadVector(*from.query_norm));
      ASSIGN_OR_RETURN(to.key_norm, ReadVector(*from.key_norm));
    }
  }
  ASSIGN_OR_RETURN(model.final_norm, ReadVector(weights.final_norm));
  for (const Part& part : parts) {
    if (!part.source.bias) continue;
    ASSIGN_OR_RETURN(part.target->bias, ReadVector(*part.source.bias));
    part.target->bias.resize(static_cast<size_t>(part.target->weight.panels()) * kLanes);
  }
  return absl::OkStatus();
}

}  // namespace

int64_t PackedSize(const ModelWeights& weights, WeightsChoice choice) {
  PackedModel model;
  std::vector<Part> parts = ListParts(weights, model);
  return static_cast<int64_t>(LayOut(parts, Resolve(choice, weights), model));
}

absl::StatusOr<std::shared_ptr<const PackedModel>> PackModel(const Kernels& kernels,
                                                             const ModelSpec& spec,
                                                             const ModelWeights& weights,
                                                             const PackOptions& options) {
  auto model = std::make_shared<PackedModel>();
  model->spec = spec;
  std::vector<Part> parts = ListParts(weights, *model);
  const size_t bytes = LayOut(parts, Resolve(options.weights, weights), *model);
  if (std::cmp_greater(bytes, options.max_bytes)) {
    return Error(
        Reason::kOutOfMemory,
        "its {} weights need {}, but {} of memory is left for models; {}, or delete the "
        "sessions that keep others loaded",
        model->format_name, FormatBytes(static_cast<int64_t>(bytes)),
        FormatBytes(std::max<int64_t>(options.max_bytes, 0)),
        model->input_forms.quantized ? "pick a smaller model" : "start anelmd with --weights int8");
  }
  RETURN_IF_ERROR(ReadVectors(weights, parts, *model));

  // The serving pool is not ours to hold for seconds.
  ASSIGN_OR_RETURN(const auto pool, ThreadPool::Create(options.threads));
  const std::optional<WeightKey> key = options.cache == nullptr ? std::nullopt : KeyOf(parts);
  if (auto cached = key ? options.cache->Find(*key, bytes, *pool) : std::nullopt) {
    model->memory = *std::move(cached);
    const auto total = static_cast<int64_t>(bytes);
    if (options.progress) options.progress({Progress::Stage::kLoading, total, total});
  } else {
    ASSIGN_OR_RETURN(model->memory, PackMatrices(kernels, parts, bytes, *pool, options));
    if (key) options.cache->Store(*key, model->memory, model);
  }
  for (const Part& part : parts) part.target->weight.Place(&model->memory.bytes[part.offset]);
  if (!weights.head) model->embedding = model->head;
  return model;
}

}  // namespace anelmd::cpu
