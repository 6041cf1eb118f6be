#include "daemon/backend/cpu/packed_model.h"

#include <algorithm>
#include <atomic>

#include "daemon/backend/cpu/thread_pool.h"

namespace anelmd::cpu {
namespace {

// Rows of a file's matrix, and where they go in a packed one.
struct RowRun {
  const Linear* source;
  int first_row;
  int rows;
  int packed_row;
};

// How to fill one packed matrix. Runs are in packed order, and rows between them are zero.
struct Recipe {
  PackedLinear* target;
  std::vector<RowRun> runs;

  [[nodiscard]] const Tensor& first_tensor() const { return runs.front().source->weight; }
};

Recipe Stack(PackedLinear& target, std::initializer_list<const Linear*> sources) {
  Recipe recipe{&target, {}};
  int row = 0;
  for (const Linear* source : sources) {
    recipe.runs.push_back({source, 0, source->weight.rows, row});
    row += source->weight.rows;
  }
  return recipe;
}

Recipe Interleave(PackedLinear& target, const Linear& gate, const Linear& up) {
  Recipe recipe{&target, {}};
  for (int row = 0; row < gate.weight.rows; row += kBlock) {
    const int rows = std::min(kBlock, gate.weight.rows - row);
    recipe.runs.push_back({&gate, row, rows, 2 * row});
    recipe.runs.push_back({&up, row, rows, 2 * row + kBlock});
  }
  return recipe;
}

absl::StatusOr<std::vector<float>> ReadVector(const Tensor& tensor) {
  std::vector<float> values(tensor.columns);
  RETURN_IF_ERROR(tensor.ReadRows(0, values));
  return values;
}

absl::Status PackBias(const Recipe& recipe) {
  const Linear* last_read = nullptr;
  std::vector<float> bias;
  for (const RowRun& run : recipe.runs) {
    if (!run.source->bias) continue;
    if (std::exchange(last_read, run.source) != run.source) {
      ASSIGN_OR_RETURN(bias, ReadVector(*run.source->bias));
    }
    recipe.target->bias.resize(static_cast<size_t>(recipe.target->weight.panels()) * kLanes);
    std::copy_n(bias.begin() + run.first_row, run.rows,
                recipe.target->bias.begin() + run.packed_row);
  }
  return absl::OkStatus();
}

// One thread's scratch memory and first failure.
class PanelPacker {
 public:
  PanelPacker(const Kernels& kernels, const Recipe& recipe)
      : kernels_(kernels),
        recipe_(recipe),
        columns_(recipe.first_tensor().columns),
        dense_(static_cast<size_t>(kLanes) * columns_),
        rows_(kLanes, columns_) {}

  void Pack(int panel) {
    if (status_.ok()) status_ = TryPack(panel);
  }
  [[nodiscard]] const absl::Status& status() const { return status_; }

 private:
  absl::Status TryPack(int panel) {
    const int top = panel * kLanes;
    std::ranges::fill(dense_, 0.0F);
    const Tensor* tensor = &recipe_.first_tensor();
    for (const RowRun& run : recipe_.runs) {
      const int first = std::max(top, run.packed_row);
      const int count = std::min(top + kLanes, run.packed_row + run.rows) - first;
      if (count <= 0) continue;
      tensor = &run.source->weight;
      RETURN_IF_ERROR(
          tensor->ReadRows(run.first_row + first - run.packed_row,
                           std::span(dense_).subspan((first - top) * columns_, count * columns_)));
    }
    for (int row = 0; row < kLanes; ++row) {
      std::copy_n(&dense_[row * columns_], columns_, rows_.Row(row));
    }
    if (recipe_.target->weight.PackPanel(kernels_, panel, rows_)) return absl::OkStatus();
    return Error(Reason::kModelCorrupt,
                 "tensor {} holds a value too large for 16 bits, which no trained model has; get "
                 "the model again",
                 tensor->name);
  }

  const Kernels& kernels_;
  const Recipe& recipe_;
  size_t columns_;
  std::vector<float> dense_;
  FloatRows rows_;
  absl::Status status_;
};

absl::Status PackMatrices(const Kernels& kernels, std::span<const Recipe> recipes,
                          int64_t total_bytes, const PackOptions& options) {
  // The serving pool is not ours to hold for seconds.
  ASSIGN_OR_RETURN(const auto pool, ThreadPool::Create(options.threads));
  Progress progress{Progress::Stage::kLoading, 0, total_bytes};
  for (const Recipe& recipe : recipes) {
    if (options.cancellation != nullptr) RETURN_IF_ERROR(options.cancellation->Check());
    std::vector<PanelPacker> packers(pool->threads(), PanelPacker(kernels, recipe));
    pool->Run(recipe.target->weight.panels(),
              [&](int panel, int thread) { packers[thread].Pack(panel); });
    for (const PanelPacker& packer : packers) RETURN_IF_ERROR(packer.status());
    RETURN_IF_ERROR(PackBias(recipe));
    progress.done += static_cast<int64_t>(recipe.target->weight.bytes());
    if (options.progress) options.progress(progress);
  }
  return absl::OkStatus();
}

absl::Status ReadNorms(const ModelWeights& weights, PackedModel& model) {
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
  return absl::OkStatus();
}

WeightFormat ChooseFormat(std::span<const Recipe> recipes, bool int8) {
  if (int8) return WeightFormat::kInt8;
  for (const Recipe& recipe : recipes) {
    for (const RowRun& run : recipe.runs) {
      if (run.source->weight.type != ElementType::kBf16) return WeightFormat::kF16;
    }
  }
  return WeightFormat::kBf16;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const PackedModel>> PackModel(const Kernels& kernels,
                                                             const ModelSpec& spec,
                                                             const ModelWeights& weights,
                                                             const PackOptions& options) {
  auto model = std::make_shared<PackedModel>();
  model->spec = spec;
  model->layers.resize(weights.layers.size());

  const Linear embedding{weights.embedding, {}};
  const Linear head{weights.head.value_or(weights.embedding), {}};
  std::vector<Recipe> recipes;
  for (size_t i = 0; i < weights.layers.size(); ++i) {
    const LayerWeights& from = weights.layers[i];
    PackedLayer& to = model->layers[i];
    recipes.push_back(Stack(to.qkv, {&from.query, &from.key, &from.value}));
    recipes.push_back(Stack(to.attention_output, {&from.attention_output}));
    recipes.push_back(Interleave(to.gate_up, from.gate, from.up));
    recipes.push_back(Stack(to.down, {&from.down}));
  }
  recipes.push_back(Stack(model->head, {&head}));
  if (weights.head) recipes.push_back(Stack(model->embedding, {&embedding}));

  model->format = ChooseFormat(recipes, options.int8);
  int64_t bytes = 0;
  for (const Recipe& recipe : recipes) {
    const int rows = RoundUp(recipe.runs.back().packed_row + recipe.runs.back().rows, kBlock);
    recipe.target->weight = {model->format, rows / kLanes, recipe.first_tensor().columns};
    bytes += static_cast<int64_t>(recipe.target->weight.bytes());
  }
  if (bytes > options.max_bytes) {
    return Error(Reason::kOutOfMemory,
                 "its {} weights need {}, but {} of memory is left for models; {}, or delete the "
                 "sessions that keep others loaded",
                 WeightFormatName(model->format), FormatBytes(bytes),
                 FormatBytes(std::max<int64_t>(options.max_bytes, 0)),
                 options.int8 ? "pick a smaller model" : "start anelmd with --weights int8");
  }
  ASSIGN_OR_RETURN(model->memory, PageBuffer::Allocate(bytes));
  std::byte* next = model->memory.data();
  for (const Recipe& recipe : recipes) {
    recipe.target->weight.Place(next);
    next += recipe.target->weight.bytes();
  }

  RETURN_IF_ERROR(ReadNorms(weights, *model));
  RETURN_IF_ERROR(PackMatrices(kernels, recipes, bytes, options));
  if (!weights.head) model->embedding = model->head;
  return model;
}

}  // namespace anelmd::cpu
