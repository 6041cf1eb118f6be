#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"

namespace anelmd::coreml {

// Names one KV cache. The caller makes it up, and the cache comes into being, empty, at first use.
enum class StateId : uint64_t {};

// How tokens that need no logits are read. Each is faster than the one before.
enum class Method : uint8_t {
  kSingles,  // one call of `infer` for each
  kBatches,  // whole batches through `prefill`, and the rest as singles
  kPadded,   // the rest too, padded to a batch where the context has room for one
};

// What a bundle's models say of themselves.
struct Geometry {
  int64_t context = 0;
  int64_t batch = 0;  // 0 without a `prefill` for every chunk
  int64_t vocabulary = 0;
  int64_t layers = 0;
  int64_t position_bytes = 0;
  int64_t state_bytes = 0;  // a state may have more positions than the context
};

// In an argmax bundle's row, every token but the winners of the head's parts has this logit.
inline constexpr float kNoLogit = -65504.0F;

// A loaded bundle. Its caller keeps positions within the context, and tokens within the vocabulary.
// After a failure the contents of the states that the call named are unknown. Not thread-safe.
class Runner {
 public:
  virtual ~Runner() = default;

  [[nodiscard]] virtual const Geometry& geometry() const = 0;

  // Whether its process has gone, with every state. All calls then fail.
  [[nodiscard]] virtual bool lost() const = 0;

  // Computes `tokens` from `position` on, over whatever the state held there and later. If `logits`
  // is not null, it gets the last token's.
  virtual absl::Status Feed(StateId state, int position, std::span<const TokenId> tokens,
                            Method method, std::vector<float>* logits) = 0;

  // Copies the first `length` positions.
  virtual absl::Status Copy(StateId from, StateId to, int length) = 0;

  // Whole positions as fp16, in the state's own order.
  virtual absl::StatusOr<std::string> Read(StateId state, int begin, int count) = 0;
  virtual absl::Status Write(StateId state, int begin, std::string_view bytes) = 0;

  virtual void Release(StateId state) = 0;

  // Frees the copy of the weights that `prefill` holds. Every method is then kSingles.
  virtual absl::Status DropPrefill() = 0;
};

}  // namespace anelmd::coreml
