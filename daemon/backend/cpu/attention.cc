#include "daemon/backend/cpu/attention.h"

#include <algorithm>
#include <cmath>

namespace anelmd::cpu {
namespace {

static_assert(kPageKeys == kPageTokens && kLanes == KvLayout::kPanelWidth);

// Queries to a tile: enough that a block of keys, once in cache, is used many times.
constexpr int kTileQueries = 96;

// With fewer tiles than this to a thread, as in decoding, each block is a task of its own.
constexpr int kTilesPerThread = 4;

}  // namespace

AttentionStage::AttentionStage(const Kernels& kernels, ThreadPool& pool, const ModelSpec& spec)
    : kernels_(kernels),
      pool_(pool),
      layout_(spec),
      windows_(spec.sliding_windows),
      group_(spec.heads / spec.kv_heads),
      head_dim_(spec.head_dim),
      padded_head_dim_(RoundUp(spec.head_dim, kLanes)),
      tile_positions_(std::max(1, kTileQueries / group_)),
      blocks_left_(static_cast<size_t>(kTilesPerThread) * pool.threads()) {
  const size_t queries = static_cast<size_t>(tile_positions_) * group_;
  scratch_.assign(pool.threads(), {std::vector<float>(queries * head_dim_),
                                   std::vector<KeyRange>(queries), NewPartial(), NewPartial()});
}

AttentionStage::Partial AttentionStage::NewPartial() const {
  const size_t queries = static_cast<size_t>(tile_positions_) * group_;
  return {std::vector<float>(queries * padded_head_dim_), std::vector<SoftmaxPart>(queries)};
}

int AttentionStage::FirstKey(int position) const {
  const int window = windows_[layer_];
  return window == 0 ? 0 : std::max(0, position + 1 - window);
}

void AttentionStage::Plan(std::span<const Queries> entries) {
  tiles_.clear();
  int row = 0;
  for (const Queries& entry : entries) {
    const int count = entry.positions;
    for (int head = 0; head < layout_.heads(); ++head) {
      for (int first = 0; first < count; first += tile_positions_) {
        const int position = entry.first_position + first;
        const int positions = std::min(tile_positions_, count - first);
        tiles_.push_back({entry.sequence, row + first, position, positions, head,
                          FirstKey(position) / kAttentionKeys,
                          CeilDiv(position + positions, kAttentionKeys), 0});
      }
    }
    row += count;
  }

  split_ = pool_.threads() > 1 && tiles_.size() < blocks_left_.size();
  tasks_.clear();
  for (int index = 0; index < std::ssize(tiles_); ++index) {
    Tile& tile = tiles_[index];
    if (!split_) {
      tasks_.push_back({index, tile.first_block, tile.last_block});
      continue;
    }
    tile.first_partial = static_cast<int>(tasks_.size());
    blocks_left_[index] = tile.last_block - tile.first_block;
    for (int block = tile.first_block; block < tile.last_block; ++block) {
      tasks_.push_back({index, block, block + 1});
    }
  }
  if (!split_) return;
  if (partials_.size() < tasks_.size()) partials_.resize(tasks_.size());
  for (size_t i = 0; i < tasks_.size(); ++i) {
    const size_t queries = static_cast<size_t>(tiles_[tasks_[i].tile].positions) * group_;
    partials_[i].values.resize(queries * padded_head_dim_);
    partials_[i].parts.resize(queries);
  }
}

void AttentionStage::Run(int layer, std::span<const Queries> entries, const FloatRows& queries,
                         FloatRows& output) {
  layer_ = layer;
  Plan(entries);
  pool_.Run(static_cast<int>(tasks_.size()),
            [&](int task, int thread) { RunTask(task, scratch_[thread], queries, output); });
}

void AttentionStage::RunTask(int index, Scratch& scratch, const FloatRows& queries,
                             FloatRows& output) {
  const Task& task = tasks_[index];
  const Tile& tile = tiles_[task.tile];
  const int rows = tile.positions * group_;
  const int width = group_ * head_dim_;
  for (int i = 0; i < tile.positions; ++i) {
    std::copy_n(queries.Row(tile.first_row + i) + tile.kv_head * width, width,
                &scratch.queries[i * width]);
  }

  const auto waiting = [&](int block) -> Partial& {
    return partials_[tile.first_partial + block - tile.first_block];
  };
  if (split_) {
    AttendBlock(index, task.first_block, scratch, waiting(task.first_block));
    if (blocks_left_[task.tile].fetch_sub(1, std::memory_order_acq_rel) > 1) return;
  }
  Partial& total = scratch.total;
  std::fill_n(total.parts.begin(), rows, SoftmaxPart{0.0F, 0.0F});
  for (int block = tile.first_block; block < tile.last_block; ++block) {
    if (!split_) AttendBlock(index, block, scratch, scratch.block);
    Merge(split_ ? waiting(block) : scratch.block, rows, total);
  }

  for (int row = 0; row < rows; ++row) {
    float* out =
        output.Row(tile.first_row + row / group_) + tile.kv_head * width + row % group_ * head_dim_;
    const float inverse = 1.0F / total.parts[row].sum;
    for (int i = 0; i < head_dim_; ++i) out[i] = total.values[row * padded_head_dim_ + i] * inverse;
  }
}

void AttentionStage::AttendBlock(int task, int block, Scratch& scratch, Partial& result) const {
  const Tile& tile = tiles_[tasks_[task].tile];
  const int base = block * kAttentionKeys;
  for (int i = 0; i < tile.positions; ++i) {
    const int position = tile.first_position + i;
    std::fill_n(&scratch.ranges[i * group_], group_,
                KeyRange{std::clamp(FirstKey(position) - base, 0, kAttentionKeys),
                         std::clamp(position + 1 - base, 0, kAttentionKeys)});
  }
  Attention attention = {.queries = scratch.queries.data(),
                         .ranges = scratch.ranges.data(),
                         .rows = tile.positions * group_,
                         .head_dim = head_dim_,
                         .output = result.values.data(),
                         .parts = result.parts.data()};
  FindPages(tile, block, layout_.KeysOffset(layer_, tile.kv_head), attention.keys);
  FindPages(tile, block, layout_.ValuesOffset(layer_, tile.kv_head), attention.values);
  if (block + 1 < tasks_[task].last_block) {
    FindPages(tile, block + 1, layout_.KeysOffset(layer_, tile.kv_head), attention.next_keys);
  } else if (task + 1 < std::ssize(tasks_)) {
    const Tile& next = tiles_[tasks_[task + 1].tile];
    FindPages(next, tasks_[task + 1].first_block, layout_.KeysOffset(layer_, next.kv_head),
              attention.next_keys);
  }
  kernels_.attend(attention);
}

void AttentionStage::FindPages(const Tile& tile, int block, size_t offset,
                               std::span<const uint16_t*> out) {
  const auto pages = std::span(tile.sequence->pages).subspan(block * out.size());
  for (size_t i = 0; i < std::min(pages.size(), out.size()); ++i)
    out[i] = pages[i]->data() + offset;
}

// A sum of zero marks a row that has seen no key.
void AttentionStage::Merge(const Partial& next, int rows, Partial& total) const {
  for (int row = 0; row < rows; ++row) {
    const SoftmaxPart part = next.parts[row];
    SoftmaxPart& so_far = total.parts[row];
    const float* from = &next.values[row * padded_head_dim_];
    float* to = &total.values[row * padded_head_dim_];
    if (part.sum == 0.0F) continue;
    if (so_far.sum == 0.0F) {
      so_far = part;
      std::copy_n(from, head_dim_, to);
      continue;
    }
    const float max = std::max(so_far.max, part.max);
    const float keep = std::exp(so_far.max - max);
    const float add = std::exp(part.max - max);
    for (int i = 0; i < head_dim_; ++i) to[i] = to[i] * keep + from[i] * add;
    so_far = {max, so_far.sum * keep + part.sum * add};
  }
}

}  // namespace anelmd::cpu
