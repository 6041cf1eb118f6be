#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "anelm/input.h"
#include "anelm/output.h"

namespace anelm {

namespace internal {
class ReplyReader;
}  // namespace internal

// A piece of a reply, in whole characters. Text may trail its tokens, so either may be empty.
struct Delta {
  std::string text;
  std::string reasoning;
  std::vector<TokenId> token_ids;
  std::vector<ToolCallDelta> tool_calls;
  std::vector<Logprobs> logprobs;  // if asked for, one for each of `token_ids`
};

enum class FinishReason {
  kUnknown = 0,      // newer than this SDK
  kStop = 1,         // an end token or a stop string
  kLength = 2,       // `max_tokens`, or a full context
  kInterrupted = 3,  // Session::Interrupt()
  kToolCalls = 4,    // it waits for a Message::ToolResult() for each call
};

struct Usage {
  int32_t prompt_tokens = 0;  // with a session's history
  int32_t cached_tokens = 0;  // those of the prompt that needed no computing
  int32_t generated_tokens = 0;
  int32_t guessed_tokens = 0;    // guesses that were checked
  int32_t accepted_guesses = 0;  // those that were right, each of which saved a step
  int32_t reasoning_tokens = 0;  // those of `generated_tokens` that made the thought
};

struct Timings {
  std::chrono::nanoseconds load{};        // downloading and loading the model
  std::chrono::nanoseconds prompt{};      // from then until the first token
  std::chrono::nanoseconds generation{};  // from the first token to the last
};

// A whole reply.
struct GenerateResult {
  std::string text;
  std::string reasoning;
  std::vector<TokenId> token_ids;
  FinishReason finish_reason = FinishReason::kUnknown;
  std::string stop;  // the stop string that ended it, if one did
  Usage usage;
  Timings timings;
  std::string model;
  std::string backend;          // what finished it: "ane", "coreml" or "cpu"
  uint64_t seed = 0;            // repeats it
  std::string message_id;       // in a chat session
  std::string fallback_reason;  // why the daemon's first choice did not serve all of it, if so
  bool context_full = false;    // with kLength: the context ended it, and not `max_tokens`
  // The messages that left the session to make room, oldest first. See Overflow::kDropOldest.
  std::vector<std::string> dropped_message_ids;
  bool replayed = false;             // the session already held a turn with this `request_id`
  std::vector<ToolCall> tool_calls;  // the last is unfinished if the reply was cut short
  std::vector<Logprobs> logprobs;
  std::vector<std::string> warnings;  // what was not done as asked
  std::string reply_start;            // as it was asked for; `text` goes on from it

  // The reply as the next message of a Chat.
  [[nodiscard]] Message ToMessage() const {
    return {.role = Role::kAssistant,
            .text = reply_start + text,
            .reasoning = reasoning,
            .tool_calls = tool_calls};
  }
};

// A reply as it is written. Destroying it before its end cancels it. It may outlive its Client.
// One thread reads it at a time, and any thread may call Cancel().
//
// The daemon's errors are thrown by the read that meets them, and again by every later read.
class [[nodiscard]] Reply {
 public:
  // Single pass: a second loop goes on where the first one stopped.
  class Iterator {
   public:
    using value_type = Delta;
    using difference_type = std::ptrdiff_t;

    const Delta& operator*() const { return *delta_; }
    const Delta* operator->() const { return &*delta_; }
    Iterator& operator++() {
      delta_ = reply_->Next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !delta_; }

   private:
    friend class Reply;
    explicit Iterator(Reply* reply) : reply_(reply), delta_(reply->Next()) {}

    Reply* reply_;
    std::optional<Delta> delta_;
  };

  explicit Reply(std::unique_ptr<internal::ReplyReader> reader);
  Reply(Reply&& other) noexcept;
  Reply& operator=(Reply&& other) noexcept;
  ~Reply();

  Iterator begin() { return Iterator(this); }
  static std::default_sentinel_t end() { return {}; }

  // Waits for the next piece. Empty at the end.
  std::optional<Delta> Next();

  // Waits for the end, and gives the whole reply, with the pieces that were already read.
  GenerateResult Wait();

  // Hangs up: reading throws kCancelled, and a session is left as it was. Does nothing to a
  // reply that has ended.
  void Cancel();

 private:
  std::unique_ptr<internal::ReplyReader> reader_;
};

}  // namespace anelm
