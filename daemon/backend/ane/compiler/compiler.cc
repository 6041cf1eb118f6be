#include "daemon/backend/ane/compiler/compiler.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <system_error>
#include <utility>

#include "daemon/backend/ane/compiler/cost.h"
#include "daemon/backend/ane/compiler/decoder.h"
#include "daemon/backend/ane/compiler/partition.h"
#include "daemon/backend/ane/compiler/plan.h"
#include "daemon/base/files.h"
#include "daemon/base/units.h"

namespace anelmd::ane {
namespace {

// The device pads the last axis of a port to this many elements.
constexpr int kSlotMultiple = 32;

// For decoding, for prompts and for long chats.
constexpr std::array<Shape, 3> kLeanLadder = {{{8, 1024}, {128, 1024}, {16, 8192}}};
constexpr std::array<Shape, 3> kConservativeLadder = {
    {{8, 512}, {128, 512}, {16, kMaxConservativeSlots}}};

absl::Status CheckShape(Form form, Shape shape, int64_t longest_axis, Chip chip) {
  if (form == Form::kConservative && shape.slots > kMaxConservativeSlots) {
    return Error(Reason::kLimitExceeded,
                 "the conservative form holds {} slots, not {}; use fewer, or the lean form",
                 kMaxConservativeSlots, shape.slots);
  }
  if (longest_axis <= MaxExtent(chip)) return absl::OkStatus();
  return Error(
      Reason::kLimitExceeded,
      "{} rows over {} slots need a tensor {} long, and an {} takes {}; use a smaller shape",
      shape.rows, shape.slots, longest_axis, ChipName(chip), MaxExtent(chip));
}

Program Describe(const Graph& graph, std::string name, size_t blob) {
  return {.name = std::move(name),
          .inputs = graph.inputs(),
          .outputs = graph.outputs(),
          .mil = graph.Mil(),
          .blob = static_cast<int>(blob)};
}

}  // namespace

struct Compiler::State {
  static absl::StatusOr<std::shared_ptr<State>> Cut(ModelPlan plan) {
    auto state = std::make_shared<State>();
    ASSIGN_OR_RETURN(state->decoders, CutLayers(plan));
    state->heads = CutHead(plan);
    state->plan = std::move(plan);
    return state;
  }

  [[nodiscard]] absl::StatusOr<std::vector<Graph>> DecoderGraphs(Form form, Shape shape) const {
    ANELM_CHECK(shape.rows > 0 && shape.slots > 0);
    // Checked before building too, so that no product of extents overflows.
    RETURN_IF_ERROR(CheckShape(form, shape, std::max(shape.rows, shape.slots), plan.chip));
    std::vector<Graph> graphs;
    for (const DecoderConstants& constants : decoders) {
      graphs.push_back(BuildDecoder(plan.spec, constants, form, shape));
      RETURN_IF_ERROR(CheckShape(form, shape, graphs.back().work().longest_axis, plan.chip));
    }
    return graphs;
  }

  // The decoder's blobs come first, then the head's.
  [[nodiscard]] const Blob& BlobAt(size_t index) const {
    ANELM_CHECK(index < decoders.size() + heads.size());
    return index < decoders.size() ? decoders[index].blob : heads[index - decoders.size()].blob;
  }

  ModelPlan plan;
  std::vector<DecoderConstants> decoders;
  std::vector<HeadConstants> heads;
  ModelWeights effective_weights;
  std::optional<Host> host;  // absent without weights
};

Compiler::Compiler(std::shared_ptr<const State> state) : state_(std::move(state)) {}

absl::StatusOr<Compiler> Compiler::Create(const ModelSpec& spec, const ModelWeights& weights,
                                          Chip chip, WeightFormat format,
                                          const ProgressCallback& progress,
                                          const Cancellation& cancellation) {
  RETURN_IF_ERROR(CheckModelFits(spec, chip));
  ASSIGN_OR_RETURN(ModelPlan plan, PlanModel(spec, weights, chip, format, progress, cancellation));
  ASSIGN_OR_RETURN(std::shared_ptr<State> state, State::Cut(std::move(plan)));
  state->effective_weights = WithEffectiveMatrices(state->plan, weights);
  state->host.emplace(spec, state->effective_weights, state->plan.final_norm,
                      state->plan.residual_scale);
  return Compiler(std::move(state));
}

absl::StatusOr<Compiler> Compiler::WithoutWeights(const ModelSpec& spec, Chip chip,
                                                  WeightFormat format) {
  RETURN_IF_ERROR(CheckModelFits(spec, chip));
  ASSIGN_OR_RETURN(std::shared_ptr<State> state,
                   State::Cut(PlanWithoutWeights(spec, chip, format)));
  return Compiler(std::move(state));
}

absl::StatusOr<std::vector<Program>> Compiler::Decoder(Form form, Shape shape) const {
  ASSIGN_OR_RETURN(const std::vector<Graph> graphs, state_->DecoderGraphs(form, shape));
  std::vector<Program> programs;
  for (size_t i = 0; i < graphs.size(); ++i) {
    Program& program = programs.emplace_back(Describe(
        graphs[i], fmt::format("{}-{}x{}-{}", FormName(form), shape.rows, shape.slots, i), i));
    program.first_layer = state_->decoders[i].first_layer;
    program.layers = static_cast<int>(state_->decoders[i].layers.size());
  }
  return programs;
}

std::vector<Program> Compiler::Head() const {
  std::vector<Program> programs;
  programs.reserve(state_->heads.size());
  for (size_t i = 0; i < state_->heads.size(); ++i) {
    programs.push_back(Describe(BuildHead(state_->plan.spec, state_->heads[i]),
                                fmt::format("head-{}", i), state_->decoders.size() + i));
  }
  return programs;
}

absl::StatusOr<std::filesystem::path> Compiler::Write(const Program& program,
                                                      const std::filesystem::path& root,
                                                      const ProgressCallback& progress,
                                                      const Cancellation& cancellation) const {
  ANELM_CHECK(state_->host.has_value());
  std::filesystem::path folder = root / program.name;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return FileError("create", folder, error.value());

  const Blob& blob = state_->BlobAt(program.blob);
  const std::filesystem::path shared = root / blob.FileName();
  if (std::cmp_not_equal(std::filesystem::file_size(shared, error), blob.file_bytes())) {
    RETURN_IF_ERROR(blob.Write(shared, progress, cancellation));
  }
  const std::filesystem::path link = folder / "weights.bin";
  std::filesystem::remove(link, error);
  if (!error) std::filesystem::create_hard_link(shared, link, error);
  if (error) return FileError("link", link, error.value());
  // The device reuses what it compiled only while the files are untouched.
  const std::filesystem::path source = folder / "model.mil";
  if (const auto held = ReadFile(source, std::ssize(program.mil));
      !held.ok() || *held != program.mil) {
    RETURN_IF_ERROR(WriteFileAtomically(source, program.mil));
  }
  return folder;
}

Footprint Compiler::DecoderFootprint(Shape shape) const {
  const ModelSpec& spec = state_->plan.spec;
  Footprint footprint{
      .programs = static_cast<int>(state_->decoders.size()),
      .arena_bytes = int64_t{4} * spec.layers * spec.kv_heads * spec.head_dim * shape.slots};
  for (const DecoderConstants& constants : state_->decoders) {
    footprint.weight_bytes += constants.blob.DeviceBytes(state_->plan.chip);
  }
  return footprint;
}

Footprint Compiler::HeadFootprint() const {
  Footprint footprint{.programs = static_cast<int>(state_->heads.size())};
  for (const HeadConstants& constants : state_->heads) {
    footprint.weight_bytes += constants.blob.DeviceBytes(state_->plan.chip);
  }
  return footprint;
}

std::vector<Shape> Compiler::Ladder(Form form, int programs, int64_t bytes) const {
  const Footprint head = HeadFootprint();
  programs -= head.programs;
  bytes -= head.weight_bytes;
  const int context = state_->plan.spec.context_length;
  std::vector<Shape> ladder;
  for (Shape shape : form == Form::kLean ? kLeanLadder : kConservativeLadder) {
    if (context < shape.slots) shape.slots = RoundUp(context, kSlotMultiple);
    const auto shares_arena = [&](Shape other) { return other.slots == shape.slots; };
    const auto covers = [&](Shape other) {
      return shares_arena(other) && other.rows >= shape.rows;
    };
    const Footprint cost = DecoderFootprint(shape);
    const int64_t needed =
        cost.weight_bytes + (std::ranges::any_of(ladder, shares_arena) ? 0 : cost.arena_bytes);
    if (cost.programs > programs || needed > bytes || std::ranges::any_of(ladder, covers) ||
        !state_->DecoderGraphs(form, shape).ok()) {
      continue;
    }
    programs -= cost.programs;
    bytes -= needed;
    ladder.push_back(shape);
  }
  return ladder;
}

double Compiler::EstimateStepSeconds(Form form, Shape shape) const {
  const absl::StatusOr<std::vector<Graph>> graphs = state_->DecoderGraphs(form, shape);
  if (!graphs.ok()) return std::numeric_limits<double>::infinity();
  double seconds = 0;
  for (const Graph& graph : *graphs) seconds += EstimateSeconds(graph, state_->plan.chip);
  return seconds;
}

double Compiler::EstimateHeadSeconds() const {
  double seconds = 0;
  for (const HeadConstants& constants : state_->heads) {
    seconds += EstimateSeconds(BuildHead(state_->plan.spec, constants), state_->plan.chip);
  }
  return seconds;
}

std::array<int64_t, 3> Compiler::BytesByFormat() const { return CountBytesByFormat(state_->plan); }

ModelWeights Compiler::EffectiveWeights() const {
  ANELM_CHECK(state_->host.has_value());
  return state_->effective_weights;
}

const Host& Compiler::host() const {
  ANELM_CHECK(state_->host.has_value());
  return *state_->host;
}

}  // namespace anelmd::ane
