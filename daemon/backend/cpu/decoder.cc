#include "daemon/backend/cpu/decoder.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace anelmd::cpu {
namespace {

// Packed matrices have an even number of panels, and two make one block of the next input.
constexpr int kBlockPanels = kBlock / kLanes;

// The gates that a thread holds at once, and as many ups: 64 for each row of a full step, which
// are the four panels that kernels like to have together.
constexpr int kHeldGates = Decoder::kMaxRows * 2 * kBlock;

int Blocks(const PackedLinear& linear) { return linear.weight.panels() / kBlockPanels; }

// Rows to a task. Sixteen keys share their cache lines.
constexpr int kTaskRows = 16;

}  // namespace

Decoder::Decoder(const Kernels& kernels, ThreadPool& pool, std::shared_ptr<const PackedModel> model)
    : kernels_(kernels),
      pool_(pool),
      model_(std::move(model)),
      spec_(model_->spec),
      layout_(spec_),
      attention_(kernels, pool, spec_),
      places_(kMaxRows),
      rotations_(kMaxRows, spec_.head_dim),
      hidden_(kMaxRows, spec_.hidden_size),
      delta_(kMaxRows, spec_.hidden_size),
      key_column_(RoundUp(spec_.heads * spec_.head_dim, kBlock)),
      value_column_(key_column_ + RoundUp(spec_.kv_heads * spec_.head_dim, kBlock)),
      qkv_(kMaxRows, value_column_ + spec_.kv_heads * spec_.head_dim),
      attended_(kMaxRows, spec_.heads * spec_.head_dim),
      logits_(1, spec_.vocab_size),
      hidden_input_(kernels, model_->input_forms, kMaxRows, spec_.hidden_size),
      attended_input_(kernels, model_->input_forms, kMaxRows, attended_.columns()),
      ffn_input_(kernels, model_->input_forms, kMaxRows, spec_.ffn_size) {
  const std::vector<uint16_t> head(RoundUp(spec_.head_dim, kLanes));
  scratch_.assign(pool.threads(), {FloatRows(1, spec_.hidden_size), FloatRows(1, spec_.head_dim),
                                   FloatRows(2, kHeldGates), head, head});
}

// Calls work(row, scratch) for each row of the step.
template <typename Work>
void Decoder::ForEachRow(const Work& work) {
  pool_.Run(CeilDiv(rows_, kTaskRows), [&](int task, int thread) {
    const int last = std::min(rows_, (task + 1) * kTaskRows);
    for (int row = task * kTaskRows; row < last; ++row) work(row, scratch_[thread]);
  });
}

// Calls work(first, last, scratch) on ranges that cover `count` blocks of outputs, two at a time.
// Few rows wait on memory, which likes long runs; many rows wait on arithmetic, which likes even
// shares.
template <typename Work>
void Decoder::ForEachRange(int count, int rows, const Work& work) {
  const int pairs = CeilDiv(count, 2);
  const int tasks = std::min(pairs, pool_.threads() * (rows < 8 ? 2 : 16));
  pool_.Run(tasks, [&](int task, int thread) {
    const auto edge = [&](int index) { return std::min(count, index * pairs / tasks * 2); };
    work(edge(task), edge(task + 1), scratch_[thread]);
  });
}

absl::StatusOr<Logits> Decoder::Forward(std::span<const PagedEntry> entries) {
  const auto unwanted = [](const PagedEntry& entry) { return entry.unwanted && *entry.unwanted; };
  Embed(entries);
  for (int layer = 0; layer < spec_.layers; ++layer) {
    if (std::ranges::all_of(entries, unwanted)) {
      return MakeError(Reason::kCancelled, "the request was cancelled");
    }
    RunLayer(layer, entries);
  }
  return ComputeLogits(entries);
}

void Decoder::Embed(std::span<const PagedEntry> entries) {
  const int pairs = spec_.head_dim / 2;
  rows_ = 0;
  for (const PagedEntry& entry : entries) {
    int position = entry.sequence->length;
    for (const TokenId token : entry.tokens) {
      std::fill_n(hidden_.Row(rows_), spec_.hidden_size, 0.0F);
      model_->embedding.weight.UnpackRow(token, delta_.Row(rows_));
      places_[rows_] = {entry.sequence->pages[position / kPageTokens]->data(),
                        position % kPageTokens};
      float* rotation = rotations_.Row(rows_);
      for (int i = 0; i < pairs; ++i) {
        const float angle = static_cast<float>(position) * spec_.rope.inverse_frequencies[i];
        rotation[i] = std::cos(angle) * spec_.rope.attention_factor;
        rotation[pairs + i] = std::sin(angle) * spec_.rope.attention_factor;
      }
      ++position;
      ++rows_;
    }
  }
}

void Decoder::RunLayer(int index, std::span<const PagedEntry> entries) {
  const PackedLayer& layer = model_->layers[index];
  ForEachRow([&](int row, Scratch& own) { AddAndNormalize(row, layer.attention_norm, row, own); });
  Project({&layer.query, &layer.key, &layer.value}, hidden_input_, rows_, qkv_);
  ForEachRow([&](int row, Scratch& own) { PlaceHeads(index, row, own); });
  attention_.Run(index, entries, qkv_, attended_);
  ForEachRow([&](int row, Scratch& /*own*/) { attended_input_.SetRow(row, attended_.Row(row)); });
  Project({&layer.attention_output}, attended_input_, rows_, delta_);

  ForEachRow([&](int row, Scratch& own) { AddAndNormalize(row, layer.ffn_norm, row, own); });
  FeedForward(layer);
  Project({&layer.down}, ffn_input_, rows_, delta_);
}

// Makes a row's queries ready for attention, and writes its keys and values to their page.
void Decoder::PlaceHeads(int layer, int row, Scratch& scratch) {
  const PackedLayer& weights = model_->layers[layer];
  const int size = spec_.head_dim;
  const int padded = RoundUp(size, kLanes);
  float* head = scratch.head.Row(0);
  const auto take = [&](int column, std::span<const float> gain) {
    std::copy_n(qkv_.Row(row) + column, size, head);
    if (!gain.empty()) Normalize(head, gain, head);
  };

  const float scale = 1.0F / std::sqrt(static_cast<float>(size));
  for (int index = 0; index < spec_.heads; ++index) {
    take(index * size, weights.query_norm);
    Rotate(row, head);
    float* query = qkv_.Row(row) + index * size;
    for (int i = 0; i < size; ++i) query[i] = head[i] * scale;
  }
  for (int index = 0; index < spec_.kv_heads; ++index) {
    take(key_column_ + index * size, weights.key_norm);
    Rotate(row, head);
    kernels_.to_half(head, padded, scratch.key.data());
    take(value_column_ + index * size, {});
    kernels_.to_half(head, padded, scratch.value.data());
    layout_.Write(places_[row].page, layer, index, places_[row].slot, scratch.key.data(),
                  scratch.value.data());
  }
}

void Decoder::FeedForward(const PackedLayer& layer) {
  const int most_blocks = kHeldGates / rows_ / (2 * kBlock) * 2;
  ForEachRange(Blocks(layer.gate), rows_, [&](int first, int last, Scratch& own) {
    for (int block = first; block < last; block += most_blocks) {
      const int blocks = std::min(most_blocks, last - block);
      const int width = blocks * kBlock;
      float* gates = own.gates_and_ups.Row(0);
      float* ups = own.gates_and_ups.Row(1);
      ProjectBlocks(layer.gate, hidden_input_, rows_, block, blocks, gates, width);
      ProjectBlocks(layer.up, hidden_input_, rows_, block, blocks, ups, width);
      kernels_.swiglu(gates, ups, rows_ * width, gates);
      for (int row = 0; row < rows_; ++row) ffn_input_.Set(row, block, gates + row * width, blocks);
    }
  });
}

Logits Decoder::ComputeLogits(std::span<const PagedEntry> entries) {
  std::vector<bool> finite;
  int end = 0;
  for (const PagedEntry& entry : entries) {
    end += static_cast<int>(entry.tokens.size());
    for (int row = end - entry.logit_rows; row < end; ++row) {
      const int input_row = static_cast<int>(finite.size());
      finite.push_back(AddAndNormalize(row, model_->final_norm, input_row, scratch_[0]));
    }
  }
  const int count = static_cast<int>(finite.size());
  if (count > logits_.rows()) logits_ = FloatRows(count, spec_.vocab_size);
  if (count > 0) Project({&model_->head}, hidden_input_, count, logits_);
  // Quantising would otherwise hide an overflow.
  for (int row = 0; row < count; ++row) {
    if (!finite[row]) logits_.Row(row)[0] = std::numeric_limits<float>::quiet_NaN();
  }
  return {logits_.Row(0), logits_.stride(), spec_.vocab_size};
}

bool Decoder::AddAndNormalize(int row, std::span<const float> gain, int input_row,
                              Scratch& scratch) {
  float* hidden = hidden_.Row(row);
  const float* delta = delta_.Row(row);
  for (size_t i = 0; i < gain.size(); ++i) hidden[i] += delta[i];
  const bool finite = Normalize(hidden, gain, scratch.row.Row(0));
  hidden_input_.SetRow(input_row, scratch.row.Row(0));
  return finite;
}

// `x` is zero-padded to whole vectors.
bool Decoder::Normalize(const float* x, std::span<const float> gain, float* out) const {
  const int size = static_cast<int>(gain.size());
  const float squares = kernels_.sum_of_squares(x, RoundUp(size, kLanes));
  const float scale = 1.0F / std::sqrt(squares / static_cast<float>(size) + spec_.norm_epsilon);
  for (int i = 0; i < size; ++i) out[i] = x[i] * scale * gain[i];
  return std::isfinite(squares);
}

void Decoder::Rotate(int row, float* head) const {
  const int pairs = spec_.head_dim / 2;
  const float* cosines = rotations_.Row(row);
  const float* sines = cosines + pairs;
  for (int i = 0; i < pairs; ++i) {
    const float first = head[i];
    const float second = head[pairs + i];
    head[i] = first * cosines[i] - second * sines[i];
    head[pairs + i] = second * cosines[i] + first * sines[i];
  }
}

void Decoder::Project(std::initializer_list<const PackedLinear*> linears, const Activations& input,
                      int rows, FloatRows& output) {
  int blocks = 0;
  for (const PackedLinear* linear : linears) blocks += Blocks(*linear);
  ForEachRange(blocks, rows, [&](int first, int last, Scratch& /*own*/) {
    int start = 0;
    for (const PackedLinear* linear : linears) {
      const int from = std::max(first, start);
      const int to = std::min(last, start + Blocks(*linear));
      if (from < to) {
        ProjectBlocks(*linear, input, rows, from - start, to - from, output.Row(0) + from * kBlock,
                      output.stride());
      }
      start += Blocks(*linear);
    }
  });
}

void Decoder::ProjectBlocks(const PackedLinear& linear, const Activations& input, int rows,
                            int first_block, int blocks, float* output, size_t stride) const {
  linear.weight.Multiply(kernels_, input, rows, first_block * kBlockPanels, blocks * kBlockPanels,
                         output, stride);
  if (linear.bias.empty()) return;
  const float* bias = &linear.bias[first_block * kBlock];
  for (int row = 0; row < rows; ++row) {
    for (int i = 0; i < blocks * kBlock; ++i) output[row * stride + i] += bias[i];
  }
}

}  // namespace anelmd::cpu
