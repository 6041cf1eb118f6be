#include "daemon/backend/coreml/pipeline.h"

#include <algorithm>
#include <cstddef>

#include "daemon/backend/coreml/head_outputs.h"

namespace anelmd::coreml {
namespace {

// A state is [2 * layers, heads, positions, head size].
constexpr int kStateRank = 4;
constexpr int kPositionAxis = 2;
constexpr int64_t kLeastContext = 8;
constexpr int64_t kMostContext = 1 << 17;
constexpr int64_t kMostBatch = 4096;

absl::Status Foreign(std::string_view part, std::string_view what) {
  return Error(Reason::kModelUnsupported,
               "anelm cannot drive {}: {}; use a Llama, Qwen2.5 or Qwen3 bundle from ANEMLL 0.1.1 "
               "to 0.3.5, with its own meta.yaml",
               part, what);
}

// Completes a refusal that does not know its part.
absl::Status InPart(std::string_view part, const absl::Status& status) {
  return ReasonOf(status) == Reason::kModelUnsupported ? Foreign(part, MessageOf(status)) : status;
}

struct MaskSize {
  int64_t tokens = 0;
  int64_t context = 0;
};

// Zeros if a chunk's function does not say.
MaskSize MaskOf(const Function& function) {
  const std::vector<Feature>& inputs = function.signature().inputs;
  const auto mask = std::ranges::find(inputs, "causal_mask", &Feature::name);
  if (mask == inputs.end() || mask->shapes.size() != 1) return {};
  const Shape& shape = mask->shapes.front();
  return shape.size() == 4 ? MaskSize{shape[2], shape[3]} : MaskSize{};
}

absl::Status Ignore(const ArrayView& /*output*/) { return absl::OkStatus(); }

}  // namespace

std::string FunctionOf(Role role) {
  return role == Role::kInfer ? "infer" : role == Role::kPrefill ? "prefill" : "";
}

absl::Status Pipeline::Load(Role role, const std::filesystem::path& compiled) {
  if (role == Role::kInfer) RETURN_IF_ERROR(CheckFunctions(compiled));
  ASSIGN_OR_RETURN(Function function, runtime_.Load(compiled, FunctionOf(role)));
  Part part{std::move(function), compiled.filename().string()};
  if (role == Role::kInfer) return AddChunk(std::move(part));
  if (role == Role::kPrefill) return AddPrefill(std::move(part));
  if (!part.function.signature().states.empty()) return Foreign(part.name, "it has a state");
  (role == Role::kHead ? head_ : embeddings_).emplace(std::move(part));
  return absl::OkStatus();
}

absl::Status Pipeline::CheckFunctions(const std::filesystem::path& compiled) const {
  const std::string name = compiled.filename().string();
  ASSIGN_OR_RETURN(const std::vector<std::string> functions, runtime_.ListFunctions(compiled));
  if (std::ranges::count(functions, "infer_rotate") > 0) {
    return Foreign(name, "it has a rotating cache (infer_rotate)");
  }
  if (std::ranges::count(functions, "infer") == 0)
    return Foreign(name, "it has no function 'infer'");
  return absl::OkStatus();
}

absl::Status Pipeline::AddChunk(Part chunk) {
  const Signature& signature = chunk.function.signature();
  if (infer_.empty() && signature.states.size() == 1) cache_ = signature.states.front();
  RETURN_IF_ERROR(CheckState(chunk));
  if (MaskOf(chunk.function).tokens != 1)
    return Foreign(chunk.name, "it takes no causal_mask of one row");
  infer_.push_back(std::move(chunk));
  return absl::OkStatus();
}

absl::Status Pipeline::CheckState(const Part& chunk) const {
  const std::vector<Feature>& states = chunk.function.signature().states;
  const bool shared = states.size() == 1 && states.front().name == cache_.name &&
                      states.front().shapes == cache_.shapes &&
                      states.front().type == Type::kFloat16;
  if (!shared || cache_.shapes.size() != 1 || cache_.shapes.front().size() != kStateRank) {
    return Foreign(chunk.name, "its state is not one float16 KV cache that all chunks share");
  }
  // ANEMLL gives a Llama's state at least 512 positions, whatever its context.
  const int64_t positions = cache_.shapes.front()[kPositionAxis];
  const int64_t context = MaskOf(chunk.function).context;
  if (context >= kLeastContext && context <= std::min(positions, kMostContext))
    return absl::OkStatus();
  return Foreign(chunk.name, fmt::format("its causal_mask covers {} positions of its state's {}",
                                         context, positions));
}

absl::Status Pipeline::AddPrefill(Part chunk) {
  RETURN_IF_ERROR(CheckState(chunk));
  const int64_t batch = MaskOf(chunk.function).tokens;
  const int64_t first = prefill_.empty() ? batch : MaskOf(prefill_.front().function).tokens;
  if (batch != first || batch < 2 || batch > std::min(geometry_.context, kMostBatch)) {
    return Foreign(chunk.name, fmt::format("its prefill takes {} tokens", batch));
  }
  prefill_.push_back(std::move(chunk));
  if (prefill_.size() == infer_.size()) geometry_.batch = batch;
  return absl::OkStatus();
}

void Pipeline::DropPrefill() {
  prefill_.clear();
  geometry_.batch = 0;
}

absl::Status Pipeline::Assemble(std::vector<int> argmax_widths) {
  ANELM_CHECK(!infer_.empty() && embeddings_.has_value() == head_.has_value());
  argmax_widths_ = std::move(argmax_widths);
  const Shape& shape = cache_.shapes.front();
  geometry_ = {.context = MaskOf(infer_.front().function).context,
               .layers = shape[0] / 2,
               .position_bytes = shape[0] * shape[1] * shape[3] * int64_t{sizeof(uint16_t)}};
  geometry_.state_bytes = geometry_.position_bytes * shape[kPositionAxis];
  ASSIGN_OR_RETURN(State state, infer_.front().function.MakeState());
  ASSIGN_OR_RETURN(const std::vector<uint16_t> logits, Infer(state, 0, 0));
  geometry_.vocabulary = std::ssize(logits);
  return absl::OkStatus();
}

absl::Status Pipeline::Call(Part& part, State* state, CallInputs& inputs, ArrayVisitor visit) {
  const auto given = inputs.For(part.function.signature(), hidden_);
  return InPart(part.name,
                given.ok() ? part.function.Predict(state, *given, visit) : given.status());
}

// One buffer is never both a call's input and its output.
absl::Status Pipeline::CallForHidden(Part& part, State* state, CallInputs& inputs) {
  next_hidden_.clear();
  RETURN_IF_ERROR(Call(part, state, inputs, [this](const ArrayView& output) {
    const bool wanted = output.name() == "hidden_states" || output.name() == "output_hidden_states";
    return wanted ? ReadHalves(output, next_hidden_) : absl::OkStatus();
  }));
  if (next_hidden_.empty()) return Foreign(part.name, "it gives no hidden states");
  hidden_.swap(next_hidden_);
  return absl::OkStatus();
}

absl::Status Pipeline::RunAllButLast(std::span<Part> chunks, State& state, CallInputs& inputs) {
  hidden_.clear();
  if (embeddings_) RETURN_IF_ERROR(CallForHidden(*embeddings_, nullptr, inputs));
  for (Part& chunk : chunks.first(chunks.size() - 1)) {
    RETURN_IF_ERROR(CallForHidden(chunk, &state, inputs));
  }
  return absl::OkStatus();
}

absl::Status Pipeline::Absorb(State& state, int position, std::span<const TokenId> tokens,
                              Method method) {
  const int batch = method == Method::kSingles ? 0 : static_cast<int>(geometry_.batch);
  const int context = static_cast<int>(geometry_.context);
  while (!tokens.empty()) {
    const int left = static_cast<int>(tokens.size());
    const bool pads = method == Method::kPadded && left > 1 && position + batch <= context;
    const int width = batch > 0 && (left >= batch || pads) ? batch : 1;
    const int count = std::min(width, left);
    CallInputs inputs(tokens.first(count), width, position, context);
    std::vector<Part>& chunks = width > 1 ? prefill_ : infer_;
    RETURN_IF_ERROR(RunAllButLast(chunks, state, inputs));
    RETURN_IF_ERROR(Call(chunks.back(), &state, inputs, Ignore));
    tokens = tokens.subspan(count);
    position += count;
  }
  return absl::OkStatus();
}

// Logits come only from `infer`: the last chunk's `prefill` gives its first token, without the
// norm.
absl::StatusOr<std::vector<uint16_t>> Pipeline::Infer(State& state, int position, TokenId token) {
  CallInputs inputs({&token, 1}, 1, position, static_cast<int>(geometry_.context));
  RETURN_IF_ERROR(RunAllButLast(infer_, state, inputs));
  if (head_) RETURN_IF_ERROR(CallForHidden(infer_.back(), &state, inputs));
  Part& last = head_ ? *head_ : infer_.back();
  HeadOutputs outputs;
  RETURN_IF_ERROR(Call(last, head_ ? nullptr : &state, inputs,
                       [&](const ArrayView& output) { return outputs.Take(output); }));
  auto logits = outputs.Join(argmax_widths_);
  if (!logits.ok()) return InPart(last.name, logits.status());
  return logits;
}

absl::StatusOr<std::vector<uint16_t>> Pipeline::Feed(StateId id, int position,
                                                     std::span<const TokenId> tokens, Method method,
                                                     bool want_logits) {
  ANELM_CHECK(!tokens.empty());
  ASSIGN_OR_RETURN(State* const state, Find(id));
  const int plain = static_cast<int>(tokens.size()) - (want_logits ? 1 : 0);
  RETURN_IF_ERROR(Absorb(*state, position, tokens.first(plain), method));
  if (!want_logits) return std::vector<uint16_t>();
  return Infer(*state, position + plain, tokens.back());
}

absl::StatusOr<State*> Pipeline::Find(StateId id) {
  if (const auto known = states_.find(id); known != states_.end()) return &known->second;
  ASSIGN_OR_RETURN(State state, infer_.front().function.MakeState());
  return &states_.emplace(id, std::move(state)).first->second;
}

absl::Status Pipeline::Access(StateId id, int begin, int count, ArrayVisitor visit) {
  ASSIGN_OR_RETURN(State* const state, Find(id));
  return state->Access(cache_.name, [&](const ArrayView& buffer) {
    if (buffer.type() != Type::kFloat16 || buffer.shape() != cache_.shapes.front()) {
      return Error(Reason::kBackendFailed, "Core ML's state is not as its model describes it");
    }
    return visit(buffer.Slice(kPositionAxis, begin, count));
  });
}

absl::StatusOr<std::string> Pipeline::Read(StateId id, int begin, int count) {
  std::string bytes(count * geometry_.position_bytes, '\0');
  RETURN_IF_ERROR(Access(id, begin, count, [&](const ArrayView& positions) {
    positions.Read(std::as_writable_bytes(std::span(bytes)));
    return absl::OkStatus();
  }));
  return bytes;
}

absl::Status Pipeline::Write(StateId id, int begin, std::string_view bytes) {
  const auto count = static_cast<int>(std::ssize(bytes) / geometry_.position_bytes);
  return Access(id, begin, count, [&](const ArrayView& positions) {
    positions.Write(std::as_bytes(std::span(bytes)));
    return absl::OkStatus();
  });
}

absl::Status Pipeline::Copy(StateId from, StateId to, int length) {
  ASSIGN_OR_RETURN(const std::string bytes, Read(from, 0, length));
  return Write(to, 0, bytes);
}

}  // namespace anelmd::coreml
