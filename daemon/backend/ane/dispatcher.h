#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "daemon/backend/ane/arena.h"
#include "daemon/backend/ane/compiler/compiler.h"
#include "daemon/backend/ane/program_chain.h"
#include "daemon/backend/paged_backend.h"

namespace anelmd::ane {

// Runs one model's dispatches, and moves keys and values between its pages and its arenas.
// For the engine's thread only. A failure of the device is marked with RetryLater().
class Dispatcher {
 public:
  // Consecutive new positions of one sequence, whose pages hold all the earlier ones.
  struct Chunk {
    PagedSequence* sequence = nullptr;
    int first = 0;
    std::span<const TokenId> tokens;
    // Gets the final hidden states of the chunk's last positions, as many as it has room for.
    std::span<float> states;
  };

  // The device and the compiler must outlive it.
  static absl::StatusOr<std::unique_ptr<Dispatcher>> Create(Device& device, const ModelSpec& spec,
                                                            const Compiler& compiler, Form form,
                                                            std::span<const Shape> ladder);

  // Runs the layers over chunks that fit the chain's shape together, and writes their keys and
  // values to the pages. At a sequence's first unsound row it sets `overflowed_at`, and stops
  // there.
  absl::Status RunLayers(const ProgramChain& chain, std::span<const Chunk> chunks);

  // Turns up to kHeadRows final hidden states into as many rows of logits.
  absl::Status RunHead(const ProgramChain& head, std::span<const std::span<const float>> states,
                       std::span<const std::span<float>> logits);

  // Frees the slots of a sequence's last positions. Scrub() or the next RunLayers() zeroes them.
  void Forget(std::span<const PositionId> ids);

  // Zeroes what is stale in the chain's arena. If that fails, the next RunLayers() zeroes it all.
  void Scrub(const ProgramChain& chain);

  // Once every sequence is closed: whether all of the chain's arena has been zeroed.
  bool IsBlank(const ProgramChain& chain) { return ArenaOf(chain).TakeStale().empty(); }

 private:
  struct DeviceArena {
    BufferId first_buffer = {};
    Arena books{0};
  };

  Dispatcher(Device& device, const ModelSpec& spec, const Host& host, Form form);

  Arena& ArenaOf(const ProgramChain& chain);
  absl::Status Run(const Dispatch& dispatch);
  void AddZeros(const ProgramChain& chain, std::span<const int32_t> slots,
                Dispatch& dispatch) const;
  void AddCopies(const ProgramChain& chain, std::span<const int32_t> slots, int64_t offset,
                 int capacity, std::vector<Copy>& copies) const;
  void StageRefills(const ProgramChain& chain, std::span<const Chunk> chunks,
                    std::span<const Arena::Refill> refills, Dispatch& dispatch);
  absl::Status Execute(const ProgramChain& chain, std::span<const Chunk> chunks,
                       const Arena::Seating& seating);
  void KeepRows(int capacity, int first_row, const Chunk& chunk);

  // Staged keys and values are [layer][keys, values][head][capacity][head_dim].
  [[nodiscard]] int64_t Staged(int buffer, int head, int capacity, int row) const {
    return ((int64_t{buffer} * layout_.heads() + head) * capacity + row) * layout_.head_dim();
  }
  [[nodiscard]] int64_t StagedSize(int capacity) const {
    return Staged(2 * layout_.layers(), 0, capacity, 0);
  }

  Device& device_;
  const Host& host_;
  const Form form_;
  const KvLayout layout_;
  const int hidden_size_;
  const int refill_capacity_;  // positions
  // Refills come first. A dispatch's inputs start at `io_`, and its results then overwrite them.
  const int64_t io_;
  std::unique_ptr<Staging> staging_;
  std::map<int, DeviceArena> arenas_;  // by slots
};

}  // namespace anelmd::ane
