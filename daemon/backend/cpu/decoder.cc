#include "daemon/backend/cpu/decoder.h"

#include <algorithm>
#include <array>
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

// The weights that a task should read at least, when memory is the limit.
constexpr size_t kRunBytes = 400 * kKiB;

// Rows to a task. Fewer are not worth another thread, and more would share the work unevenly.
constexpr int kFewestTaskRows = 4;
constexpr int kMostTaskRows = 16;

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
  const int each = std::clamp(CeilDiv(rows_, pool_.threads()), kFewestTaskRows, kMostTaskRows);
  pool_.Run(CeilDiv(rows_, each), [&](int task, int thread) {
    const int last = std::min(rows_, (task + 1) * each);
    for (int row = task * each; row < last; ++row) work(row, scratch_[thread]);
  });
}

// Calls work(first, last, scratch) on ranges that cover `count` blocks of outputs, whose weights
// take `bytes`. Few rows wait on memory, which likes long runs; many rows wait on arithmetic, which
// likes even shares.
template <typename Work>
void Decoder::ForEachRange(int count, size_t bytes, const Work& work) {
  const int threads = pool_.threads();
  const int runs = static_cast<int>(std::clamp<size_t>(bytes / threads / kRunBytes, 1, 16));
  const int each = rows_ < 8 ? runs : CeilDiv(count, 2 * threads);
  const int tasks = std::min(count, each * threads);
  // Kernels like four panels together, so long ranges have an even number of blocks.
  const int unit = count >= 10 * tasks ? 2 : 1;
  pool_.Run(tasks, [&](int task, int thread) {
    const auto edge = [&](int64_t index) {
      return std::min(count, static_cast<int>(index * CeilDiv(count, unit) / tasks) * unit);
    };
    work(edge(task), edge(task + 1), scratch_[thread]);
  });
}

absl::StatusOr<Logits> Decoder::Forward(std::span<const PagedEntry> entries) {
  const auto unwanted = [](const PagedEntry& entry) { return entry.unwanted && *entry.unwanted; };
  ListRows(entries);
  ForEachRow([this](int row, Scratch& /*own*/) { Embed(row); });
  for (int layer = 0; layer < spec_.layers; ++layer) {
    if (std::ranges::all_of(entries, unwanted)) {
      return MakeError(Reason::kCancelled, "the request was cancelled");
    }
    RunLayer(layer, entries);
  }
  GatherHidden(entries);
  return ComputeLogits();
}

void Decoder::ListRows(std::span<const PagedEntry> entries) {
  rows_ = 0;
  queries_.clear();
  for (const PagedEntry& entry : entries) {
    int position = entry.sequence->length;
    queries_.push_back({entry.sequence, position, static_cast<int>(entry.tokens.size())});
    for (const TokenId token : entry.tokens) {
      places_[rows_++] = {entry.sequence->pages[position / kPageTokens]->data(), position, token};
      ++position;
    }
  }
}

void Decoder::Embed(int row) {
  std::fill_n(hidden_.Row(row), spec_.hidden_size, 0.0F);
  model_->embedding.weight.UnpackRow(places_[row].token, delta_.Row(row));
  const int pairs = spec_.head_dim / 2;
  float* rotation = rotations_.Row(row);
  for (int i = 0; i < pairs; ++i) {
    const float angle =
        static_cast<float>(places_[row].position) * spec_.rope.inverse_frequencies[i];
    rotation[i] = std::cos(angle) * spec_.rope.attention_factor;
    rotation[pairs + i] = std::sin(angle) * spec_.rope.attention_factor;
  }
}

// Once the last layer's keys and values are written, only rows with a result have more to do.
void Decoder::KeepLogitRows(std::span<const PagedEntry> entries) {
  rows_ = 0;
  int end = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const int kept = std::max(entries[i].logit_rows, entries[i].hidden_rows);
    end += queries_[i].positions;
    queries_[i].first_position += queries_[i].positions - kept;
    queries_[i].positions = kept;
    for (int row = end - kept; row < end; ++row, ++rows_) {
      if (row == rows_) continue;
      std::copy_n(hidden_.Row(row), hidden_.columns(), hidden_.Row(rows_));
      std::copy_n(qkv_.Row(row), key_column_, qkv_.Row(rows_));
    }
  }
}

void Decoder::RunLayer(int index, std::span<const PagedEntry> entries) {
  const PackedLayer& layer = model_->layers[index];
  ForEachRow([&](int row, Scratch& own) { AddAndNormalize(row, layer.attention_norm, own); });
  Project({&layer.query, &layer.key, &layer.value}, hidden_input_, qkv_);
  ForEachRow([&](int row, Scratch& own) { PlaceHeads(index, row, own); });
  if (index == spec_.layers - 1) KeepLogitRows(entries);
  if (rows_ == 0) return;
  attention_.Run(index, queries_, qkv_, attended_);
  ForEachRow([&](int row, Scratch& /*own*/) { attended_input_.SetRow(row, attended_.Row(row)); });
  Project({&layer.attention_output}, attended_input_, delta_);

  ForEachRow([&](int row, Scratch& own) { AddAndNormalize(row, layer.ffn_norm, own); });
  FeedForward(layer);
  Project({&layer.down}, ffn_input_, delta_);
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
    layout_.Write(places_[row].page, layer, index, places_[row].position % kPageTokens,
                  scratch.key.data(), scratch.value.data());
  }
}

void Decoder::FeedForward(const PackedLayer& layer) {
  const int most_blocks = kHeldGates / rows_ / (2 * kBlock) * 2;
  ForEachRange(Blocks(layer.gate), layer.gate.weight.bytes(),
               [&](int first, int last, Scratch& own) {
                 for (int block = first; block < last; block += most_blocks) {
                   const int blocks = std::min(most_blocks, last - block);
                   const int width = blocks * kBlock;
                   float* gates = own.gates_and_ups.Row(0);
                   float* ups = own.gates_and_ups.Row(1);
                   ProjectBlocks(layer.gate, hidden_input_, block, blocks, gates, width);
                   ProjectBlocks(layer.up, hidden_input_, block, blocks, ups, width);
                   kernels_.swiglu(gates, ups, rows_ * width, gates);
                   for (int row = 0; row < rows_; ++row)
                     ffn_input_.Set(row, block, gates + row * width, blocks);
                 }
               });
}

// Takes the final hidden states that were asked for, and leaves only the rows with logits.
void Decoder::GatherHidden(std::span<const PagedEntry> entries) {
  const int width = spec_.hidden_size;
  float* state = scratch_.front().row.Row(0);
  final_states_.clear();
  rows_ = 0;
  int row = 0;
  for (const PagedEntry& entry : entries) {
    for (int left = std::max(entry.logit_rows, entry.hidden_rows); left > 0; --left, ++row) {
      if (left <= entry.hidden_rows) {
        for (int i = 0; i < width; ++i) state[i] = hidden_.Row(row)[i] + delta_.Row(row)[i];
        if (!Normalize(state, model_->final_norm, state)) {
          state[0] = std::numeric_limits<float>::quiet_NaN();
        }
        final_states_.insert(final_states_.end(), state, state + width);
      }
      if (left > entry.logit_rows) continue;
      if (row != rows_) {
        std::copy_n(hidden_.Row(row), width, hidden_.Row(rows_));
        std::copy_n(delta_.Row(row), width, delta_.Row(rows_));
      }
      ++rows_;
    }
  }
}

Logits Decoder::ComputeLogits() {
  std::array<bool, kMaxLogitRows> finite{};
  ForEachRow(
      [&](int row, Scratch& own) { finite[row] = AddAndNormalize(row, model_->final_norm, own); });
  if (rows_ > logits_.rows()) logits_ = FloatRows(rows_, spec_.vocab_size);
  if (rows_ > 0) Project({&model_->head}, hidden_input_, logits_);
  // Quantising would otherwise hide an overflow.
  for (int row = 0; row < rows_; ++row) {
    if (!finite[row]) logits_.Row(row)[0] = std::numeric_limits<float>::quiet_NaN();
  }
  return {logits_.Row(0), logits_.stride(), spec_.vocab_size, final_states_.data()};
}

bool Decoder::AddAndNormalize(int row, std::span<const float> gain, Scratch& scratch) {
  float* hidden = hidden_.Row(row);
  const float* delta = delta_.Row(row);
  for (size_t i = 0; i < gain.size(); ++i) hidden[i] += delta[i];
  const bool finite = Normalize(hidden, gain, scratch.row.Row(0));
  hidden_input_.SetRow(row, scratch.row.Row(0));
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
                      FloatRows& output) {
  int blocks = 0;
  size_t bytes = 0;
  for (const PackedLinear* linear : linears) {
    blocks += Blocks(*linear);
    bytes += linear->weight.bytes();
  }
  ForEachRange(blocks, bytes, [&](int first, int last, Scratch& /*own*/) {
    int start = 0;
    for (const PackedLinear* linear : linears) {
      const int from = std::max(first, start);
      const int to = std::min(last, start + Blocks(*linear));
      if (from < to) {
        ProjectBlocks(*linear, input, from - start, to - from, output.Row(0) + from * kBlock,
                      output.stride());
      }
      start += Blocks(*linear);
    }
  });
}

void Decoder::ProjectBlocks(const PackedLinear& linear, const Activations& input, int first_block,
                            int blocks, float* output, size_t stride) const {
  linear.weight.Multiply(kernels_, input, rows_, first_block * kBlockPanels, blocks * kBlockPanels,
                         output, stride);
  if (linear.bias.empty()) return;
  const float* bias = &linear.bias[first_block * kBlock];
  for (int row = 0; row < rows_; ++row) {
    for (int i = 0; i < blocks * kBlock; ++i) output[row * stride + i] += bias[i];
  }
}

}  // namespace anelmd::cpu
