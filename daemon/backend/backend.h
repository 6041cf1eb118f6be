#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/base/cancel.h"
#include "daemon/base/progress.h"
#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/config/quota.h"

namespace anelmd {

// Names an open sequence of one backend. Never reused.
enum class SequenceId : uint64_t {};

// What a backend is and what it can take. Constant for its life.
struct BackendInfo {
  std::string name;     // "cpu", "ane" or "coreml"
  std::string weights;  // how they are held, such as "int8"
  int64_t weight_bytes = 0;
  int vocab_size = 0;
  int context = 0;  // the longest sequence, which also fits the whole KV budget
  int rows_per_step = 0;
  int logit_rows_per_step = 0;
  int sequences_per_step = 0;
  // The most prompt rows that it likes in a step which other sequences are waiting on.
  int shared_prefill_rows = 0;
  bool fork_shares_memory = false;
  // The position at which a row takes twice as long as the first does. 0 where a step's time does
  // not grow with its rows, as with programs of fixed shapes; chunks are then not sized by time.
  int doubling_depth = 0;
  int hidden_size = 0;  // the width of a final hidden state; 0 if it gives none
  // Only the greatest of a row's logits means anything: the rest are not the model's.
  bool greedy_only = false;
  std::vector<std::string> warnings;  // faults of the model that showed when it was loaded
};

// One sequence's share of a step.
struct StepEntry {
  SequenceId sequence{};
  std::span<const TokenId> tokens;  // appended to the sequence; at least one
  int logit_rows = 0;               // how many of the last `tokens` need logits
  // Once this is true for all its entries, a step may fail early with CANCELLED.
  const std::atomic<bool>* unwanted = nullptr;
  int hidden_rows = 0;  // how many of the last `tokens` need their final hidden state
};

// A step's logits, in the order of its entries and their positions. Valid until the next step.
// A row that overflowed holds a NaN or an infinity.
struct Logits {
  const float* data = nullptr;
  size_t stride = 0;
  int vocab_size = 0;
  // The hidden states asked for, after the last norm, in the same order and with no gaps.
  const float* hidden = nullptr;

  [[nodiscard]] std::span<const float> Row(int row) const {
    return {data + row * stride, static_cast<size_t>(vocab_size)};
  }
};

struct ForkedSequence {
  SequenceId sequence{};
  int length = 0;
};

// Stands for one request while it waits for a backend, which holds it only weakly. Any thread may
// call it, so it must be brief and must not use the backend.
using Waker = std::shared_ptr<const std::function<void()>>;

// One model on one device. It knows sequences and logits, and nothing of text or sessions.
// Not thread-safe: its device's engine thread makes every call but info(). Naming a sequence that
// is not open is a broken invariant.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual const BackendInfo& info() const = 0;

  // A new, empty sequence, which costs no KV memory until its first step.
  virtual SequenceId Open() = 0;

  // From now on, the memory that it takes also counts against these quotas. A fork inherits them.
  virtual void ChargeTo(SequenceId sequence, std::span<const Quota> quotas) = 0;

  // A new sequence that holds the first `length` positions of `source`, or fewer if the backend
  // cannot cut there. Neither sees the other's later steps.
  virtual absl::StatusOr<ForkedSequence> Fork(SequenceId source, int length) = 0;

  // Keeps at most `length` positions, and returns how many it kept.
  virtual int Truncate(SequenceId sequence, int length) = 0;

  virtual void Close(SequenceId sequence) = 0;

  // Starts whatever must happen before a sequence can grow to `length`, and never blocks. Gives
  // nothing if steps can go ahead. Otherwise it gives the wait's progress, and calls `waker` when
  // it is worth asking again. If the wait fails, those who waited get the error and a new request
  // tries afresh. CONTEXT_OVERFLOW means that only a sequence this long cannot be served.
  virtual absl::StatusOr<std::optional<Progress>> Prepare(int /*length*/, const Waker& /*waker*/) {
    return std::optional<Progress>();
  }

  // Appends tokens to distinct sequences, wholly or not at all. Fails with OUT_OF_MEMORY if the
  // KV budget or a quota is spent, and with INVALID_REQUEST past a limit of info() or for an
  // unknown token. After a failure that MustRetry(), go back to Prepare(); the backend bounds the
  // tries.
  virtual absl::StatusOr<Logits> Step(std::span<const StepEntry> entries) = 0;

  // The KV of positions [begin, end), for Import() on a backend with the same model.
  virtual absl::StatusOr<std::vector<std::byte>> Export(SequenceId sequence, int begin,
                                                        int end) = 0;

  // Appends exported positions, wholly or not at all. They must begin at the sequence's length.
  virtual absl::Status Import(SequenceId sequence, std::span<const std::byte> exported) = 0;
};

// Marks the failure of a step that may succeed later, and tells such a failure.
absl::Status RetryLater(absl::Status cause);
bool MustRetry(const absl::Status& status);

// Blocks until `ask`, which behaves as Prepare() does, gives nothing or fails.
absl::Status WaitFor(
    const std::function<absl::StatusOr<std::optional<Progress>>(const Waker&)>& ask,
    const ProgressCallback& progress, const Cancellation& cancellation);

// Prepare() and Step() for a thread that may block, which the engine's may not. `length` is that of
// the longest sequence after the step. `progress` may be empty.
absl::Status WaitUntilPrepared(Backend& backend, int length, const ProgressCallback& progress,
                               const Cancellation& cancellation);
absl::StatusOr<Logits> StepWhenPrepared(Backend& backend, std::span<const StepEntry> entries,
                                        int length, const ProgressCallback& progress,
                                        const Cancellation& cancellation);

}  // namespace anelmd
