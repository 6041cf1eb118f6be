#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/backend/coreml/call_inputs.h"
#include "daemon/backend/coreml/runner.h"
#include "daemon/backend/coreml/runtime.h"

namespace anelmd::coreml {

enum class Role : uint8_t { kEmbeddings, kInfer, kHead, kPrefill };

// The name of the function that plays a role; empty for a model's only one.
std::string FunctionOf(Role role);

// A bundle's parts, run in order: the embeddings, each chunk on one shared state, and the head. A
// monolithic bundle has one chunk that does it all. This is what a Runner's process holds, and its
// calls mean the same. Not thread-safe.
class Pipeline {
 public:
  explicit Pipeline(Runtime runtime) : runtime_(runtime) {}

  // Load the parts in the order that they run, then Assemble(), and then load each chunk's
  // kPrefill. MODEL_UNSUPPORTED names what is outside the contract that we know.
  absl::Status Load(Role role, const std::filesystem::path& compiled);

  // Runs one token, since no description says how wide the outputs are. `argmax_widths` are those
  // of the head's parts if it gives only their winners.
  absl::Status Assemble(std::vector<int> argmax_widths);

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }

  // Gives the last token's logits as fp16 if they are wanted, and else nothing.
  absl::StatusOr<std::vector<uint16_t>> Feed(StateId id, int position,
                                             std::span<const TokenId> tokens, Method method,
                                             bool want_logits);

  absl::Status Copy(StateId from, StateId to, int length);
  absl::StatusOr<std::string> Read(StateId id, int begin, int count);
  absl::Status Write(StateId id, int begin, std::string_view bytes);
  void Release(StateId id) { states_.erase(id); }
  void DropPrefill();

 private:
  struct Part {
    Function function;
    std::string name;
  };

  absl::Status CheckFunctions(const std::filesystem::path& compiled) const;
  absl::Status AddChunk(Part chunk);
  absl::Status AddPrefill(Part chunk);
  absl::Status CheckState(const Part& chunk) const;

  absl::StatusOr<State*> Find(StateId id);
  absl::Status Access(StateId id, int begin, int count, ArrayVisitor visit);

  absl::Status Call(Part& part, State* state, CallInputs& inputs, ArrayVisitor visit);
  absl::Status CallForHidden(Part& part, State* state, CallInputs& inputs);
  absl::Status RunAllButLast(std::span<Part> chunks, State& state, CallInputs& inputs);
  absl::Status Absorb(State& state, int position, std::span<const TokenId> tokens, Method method);
  absl::StatusOr<std::vector<uint16_t>> Infer(State& state, int position, TokenId token);

  const Runtime runtime_;
  std::optional<Part> embeddings_, head_;
  std::vector<Part> infer_, prefill_;
  std::vector<int> argmax_widths_;
  Feature cache_;  // the state that every chunk declares
  Geometry geometry_;
  std::vector<uint16_t> hidden_, next_hidden_;
  std::map<StateId, State> states_;
};

}  // namespace anelmd::coreml
