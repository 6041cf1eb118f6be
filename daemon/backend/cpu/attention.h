#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "daemon/backend/cpu/activations.h"
#include "daemon/backend/cpu/thread_pool.h"
#include "daemon/backend/paged_backend.h"
#include "daemon/model/spec.h"

namespace anelmd::cpu {

// One layer's attention for all the rows of a step.
//
// Keys are taken in fixed blocks of kAttentionKeys positions, and a query's blocks are merged in
// order. So its result does not depend on which thread took which block, or on the other rows.
// Each key and value is read once for all the query heads that share it.
class AttentionStage {
 public:
  // All but `spec` must outlive it.
  AttentionStage(const Kernels& kernels, ThreadPool& pool, const ModelSpec& spec);

  // Consecutive positions of a sequence, whose keys and values are already in its pages.
  struct Queries {
    const PagedSequence* sequence;
    int first_position, positions;
  };

  // `queries` and `output` have a row for each position of `entries`, in order.
  void Run(int layer, std::span<const Queries> entries, const FloatRows& queries,
           FloatRows& output);

 private:
  // Consecutive positions of one sequence, with the query heads of one KV head.
  struct Tile {
    const PagedSequence* sequence;
    int first_row, first_position, positions, kv_head;
    int first_block, last_block;
    int first_partial;  // where its blocks' results wait, when they are separate tasks
  };
  struct Task {
    int tile, first_block, last_block;
  };
  // A tile's attention over some blocks, not yet normalised.
  struct Partial {
    std::vector<float> values;
    std::vector<SoftmaxPart> parts;
  };
  struct Scratch {
    std::vector<float> queries;
    std::vector<KeyRange> ranges;
    Partial block, total;
  };

  void Plan(std::span<const Queries> entries);
  void RunTask(int index, Scratch& scratch, const FloatRows& queries, FloatRows& output);
  void AttendBlock(int task, int block, Scratch& scratch, Partial& result) const;
  // Gives where a block's pages hold what lies at `offset`.
  static void FindPages(const Tile& tile, int block, size_t offset, std::span<const uint16_t*> out);
  void Merge(const Partial& next, int rows, Partial& total) const;
  [[nodiscard]] Partial NewPartial() const;
  [[nodiscard]] int FirstKey(int position) const;

  const Kernels& kernels_;
  ThreadPool& pool_;
  KvLayout layout_;
  std::vector<int> windows_;
  int group_;  // query heads to a KV head
  int head_dim_;
  int padded_head_dim_;
  int tile_positions_;

  int layer_ = 0;
  bool split_ = false;
  std::vector<Tile> tiles_;
  std::vector<Task> tasks_;
  std::vector<Partial> partials_;
  std::vector<std::atomic<int>> blocks_left_;  // by tile, when split
  std::vector<Scratch> scratch_;               // by thread
};

}  // namespace anelmd::cpu
