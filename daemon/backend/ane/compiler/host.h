#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "daemon/backend/ane/compiler/program.h"
#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/model/spec.h"
#include "daemon/model/weights.h"

namespace anelmd::ane {

// One token of a step.
struct StepRow {
  TokenId token = 0;
  int position = 0;
  // slots[p] is the arena slot of the session's position p, for every p up to and including
  // `position`. So slots[position] is where this row's key and value go, and no other row of the
  // step may have it as its own. Earlier positions are in the arena or are rows of this step.
  // Sessions may share slots. A position that no layer's window reaches may be -1.
  std::span<const int32_t> slots;
};

// The host's share of a step. Immutable and thread-safe. A step goes:
//   1. Fill() the first program's kHiddenIn and each input from kCos to kKeep.
//   2. Run the shape's programs in order, passing kHiddenOut on to the next kHiddenIn.
//   3. Check each row's new keys and values with KvIsSound(). Lean: copy them to their slots.
//   4. For up to kHeadRows rows at a time, FinalState() into a row of kHeadIn (unused rows may
//      hold anything finite), run the head's programs, widen kLogits, and RefineLogits().
//
// A row's results have the same bits whatever other rows and slots hold, even if another row
// overflows. Where sums run in order, as in the simulator, they are also the same for any shape,
// chunking and choice of slots, given that a session's slots and rows rise with position.
class Host {
 public:
  // Made by Compiler. `weights` are its effective ones.
  Host(ModelSpec spec, const ModelWeights& weights, std::vector<float> final_gain,
       float residual_scale);

  // Writes all of an input of a decoder program, other than keys and values. `rows` are the
  // shape's first rows, and the rest idle: they change no slot, and their results mean nothing.
  // Only kHiddenIn can fail, since it reads the model's file.
  absl::Status Fill(Form form, Shape shape, std::span<const StepRow> rows, const Port& port,
                    std::span<uint16_t> out) const;

  // Applies the final norm, in fp32, to one row of the last program's kHiddenOut. `state` gets
  // the model's final hidden state and `head_row` the same as fp16; each has hidden_size elements.
  // False, with both zeroed, if the row overflowed.
  [[nodiscard]] bool FinalState(std::span<const uint16_t> hidden, std::span<float> state,
                                std::span<uint16_t> head_row) const;

  // Recomputes in fp32 the few logits that fp16 cannot tell from the largest. `logits` are one
  // row's, for the whole vocabulary, and must be finite.
  absl::Status RefineLogits(std::span<const float> state, std::span<float> logits) const;

 private:
  absl::Status FillEmbeddings(std::span<const StepRow> rows, std::span<uint16_t> out) const;
  void FillRotations(std::span<const StepRow> rows, Role role, std::span<uint16_t> out) const;

  ModelSpec spec_;
  Tensor embedding_;
  Tensor head_;
  std::vector<float> final_gain_;
  float residual_scale_;
};

// False if any of these keys or values was clamped or is not finite. The row that made them is
// then wrong, and so is any later row of its session.
[[nodiscard]] bool KvIsSound(std::span<const uint16_t> values);

}  // namespace anelmd::ane
