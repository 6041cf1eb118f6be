#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "daemon/backend/cpu/activations.h"
#include "daemon/backend/cpu/attention.h"
#include "daemon/backend/cpu/packed_model.h"
#include "daemon/backend/cpu/thread_pool.h"
#include "daemon/backend/paged_backend.h"

namespace anelmd::cpu {

// The forward pass over paged KV, with its scratch memory. A position's logits and KV have the
// same bits whatever else is in the step, and however many threads there are. Not thread-safe.
class Decoder {
 public:
  static constexpr int kMaxRows = 128;
  static constexpr int kMaxLogitRows = 32;

  // The kernels and the pool must outlive it.
  Decoder(const Kernels& kernels, ThreadPool& pool, std::shared_ptr<const PackedModel> model);

  // The logits are valid until the next call. Gives up between layers once no entry is wanted.
  absl::StatusOr<Logits> Forward(std::span<const PagedEntry> entries);

 private:
  struct RowPlace {
    uint16_t* page;
    int position;
    TokenId token;
  };
  struct Scratch {
    FloatRows row;   // one hidden row
    FloatRows head;  // one attention head
    FloatRows gates_and_ups;
    std::vector<uint16_t> key, value;
  };

  void ListRows(std::span<const PagedEntry> entries);
  void Embed(int row);
  void KeepLogitRows(std::span<const PagedEntry> entries);
  void RunLayer(int index, std::span<const PagedEntry> entries);
  void PlaceHeads(int layer, int row, Scratch& scratch);
  void FeedForward(const PackedLayer& layer);
  void GatherHidden(std::span<const PagedEntry> entries);
  Logits ComputeLogits();

  // Adds the last block's output to a hidden row, and sets the input row to its norm. False if
  // the hidden row is not finite.
  bool AddAndNormalize(int row, std::span<const float> gain, Scratch& scratch);
  bool Normalize(const float* x, std::span<const float> gain, float* out) const;
  void Rotate(int row, float* head) const;

  // Puts the outputs side by side, each padded to whole blocks.
  void Project(std::initializer_list<const PackedLinear*> linears, const Activations& input,
               FloatRows& output);
  void ProjectBlocks(const PackedLinear& linear, const Activations& input, int first_block,
                     int blocks, float* output, size_t stride) const;
  template <typename Work>
  void ForEachRow(const Work& work);
  template <typename Work>
  void ForEachRange(int count, size_t bytes, const Work& work);

  const Kernels& kernels_;
  ThreadPool& pool_;
  std::shared_ptr<const PackedModel> model_;
  const ModelSpec& spec_;
  KvLayout layout_;
  AttentionStage attention_;

  int rows_ = 0;
  std::vector<RowPlace> places_;
  std::vector<AttentionStage::Queries> queries_;
  FloatRows rotations_;  // each row's cosines, then its sines
  FloatRows hidden_, delta_;
  int key_column_, value_column_;  // in `qkv_`
  FloatRows qkv_, attended_, logits_;
  Activations hidden_input_, attended_input_, ffn_input_;
  std::vector<Scratch> scratch_;  // by thread
  std::vector<float> final_states_;
};

}  // namespace anelmd::cpu
