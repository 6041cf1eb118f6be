#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "daemon/backend/ane/compiler/chip.h"
#include "daemon/backend/ane/compiler/host.h"
#include "daemon/backend/ane/compiler/program.h"
#include "daemon/base/cancel.h"
#include "daemon/base/progress.h"
#include "daemon/base/status.h"
#include "daemon/model/spec.h"
#include "daemon/model/weights.h"

namespace anelmd::ane {

// What keeping a shape, or the head, loaded takes.
struct Footprint {
  int programs = 0;          // of the device's budget
  int64_t weight_bytes = 0;  // in the device's memory: each shape holds its own copy
  int64_t arena_bytes = 0;   // shapes with equal slots may share these buffers
};

// Turns one model into programs for the Neural Engine: folders of model.mil and weights.bin.
// Immutable, cheap to copy and thread-safe. It never holds more than one matrix in memory.
class Compiler {
 public:
  // Reads the weights once, and gives each matrix `format` if its measured error allows, else the
  // next wider one. `progress` may be empty. MODEL_UNSUPPORTED if the model does not fit the chip's
  // limits or fp16's range.
  static absl::StatusOr<Compiler> Create(const ModelSpec& spec, const ModelWeights& weights,
                                         Chip chip, WeightFormat format,
                                         const ProgressCallback& progress,
                                         const Cancellation& cancellation);

  // For sizing a model at once, as if no matrix failed its gate. Do not call Write(), host() or
  // EffectiveWeights() on the result.
  static absl::StatusOr<Compiler> WithoutWeights(const ModelSpec& spec, Chip chip,
                                                 WeightFormat format);

  // The programs that run every layer, in order. Touches no file. All shapes and both forms cut
  // the layers at the same places. LIMIT_EXCEEDED if the shape is too large for the chip or form.
  [[nodiscard]] absl::StatusOr<std::vector<Program>> Decoder(Form form, Shape shape) const;

  // The programs whose kLogits together cover the vocabulary, in order. They serve every shape.
  [[nodiscard]] std::vector<Program> Head() const;

  // Makes `root`/<program.name>/, with model.mil and weights.bin, and returns it. weights.bin is a
  // hard link to a file in `root` that is named after its content and written only if absent, so
  // shapes, forms and later runs share it. Give each model, chip and format a root of its own, and
  // have one writer in it at a time. A failure leaves no part of a file behind.
  absl::StatusOr<std::filesystem::path> Write(const Program& program,
                                              const std::filesystem::path& root,
                                              const ProgressCallback& progress,
                                              const Cancellation& cancellation) const;

  [[nodiscard]] Footprint DecoderFootprint(Shape shape) const;
  [[nodiscard]] Footprint HeadFootprint() const;

  // The shapes worth loading, most needed first: for decoding, for prompts, then for long chats.
  // With the head they take at most `programs` slots and `bytes` of weights and arenas, so a large
  // model gets fewer, or none. No shape has many more slots than the model's context.
  [[nodiscard]] std::vector<Shape> Ladder(Form form, int programs, int64_t bytes) const;

  // Estimates from published rates, for choosing among shapes; never show one as a measurement.
  // Each call builds the graphs, so keep the result. Infinite for a shape that Decoder() refuses.
  [[nodiscard]] double EstimateStepSeconds(Form form, Shape shape) const;
  [[nodiscard]] double EstimateHeadSeconds() const;

  // Bytes of the layers' and the head's matrices as written, indexed by WeightFormat.
  [[nodiscard]] std::array<int64_t, 3> BytesByFormat() const;

  // The matrices exactly as the programs have them, for running another backend on the same
  // numbers. They are worked out from the model's files as they are read, and may outlive the
  // compiler. `head` is always set.
  [[nodiscard]] ModelWeights EffectiveWeights() const;

  // Valid while this compiler or a copy lives.
  [[nodiscard]] const Host& host() const;

 private:
  struct State;
  explicit Compiler(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

}  // namespace anelmd::ane
