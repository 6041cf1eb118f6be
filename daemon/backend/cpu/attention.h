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

  // `queries` has a row for each token of `entries`, in order, whose keys and values are already
  // in the pages.
  void Run(int layer, std::span<const PagedEntry> entries, const FloatRows& queries,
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

  void Plan(std::span<const PagedEntry> entries);
  void RunTask(const Task& task, Scratch& scratch, const FloatRows& queries, FloatRows& output);
  void AttendBlock(const Tile& tile, int block, Scratch& scratch, Partial& result) const;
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
