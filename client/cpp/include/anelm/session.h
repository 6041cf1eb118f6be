#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "anelm/call.h"
#include "anelm/input.h"
#include "anelm/priority.h"
#include "anelm/reply.h"
#include "anelm/sampling.h"

namespace anelm {

namespace internal {
class Transport;
}  // namespace internal

enum class SessionKind {
  kUnknown = 0,  // newer than this SDK
  kChat = 1,     // stores messages
  kTokens = 2,   // stores token ids
};

// What a chat session does when it no longer fits the model's context.
enum class Overflow {
  kUnknown = 0,  // newer than this SDK
  kError = 1,    // the call fails with kContextOverflow
  // The oldest messages go, and the result names them. System messages and the first user message
  // stay, and a tool call goes together with its results.
  kDropOldest = 2,
};

struct SessionOptions {
  std::string name = {};  // optional; unique within the app
  SessionKind kind = SessionKind::kChat;
  std::vector<Message> messages = {};  // the first ones, such as a system message
  TemplateOptions options = {};        // for all of its turns
  bool persistent = false;             // keeps it on disk, so that it outlives the daemon
  Overflow overflow = Overflow::kError;
  std::string cache_scope = {};  // as in GenerateOptions, for all of its turns
};

// A session as of its last finished turn.
struct SessionInfo {
  std::string id;
  std::string name;
  std::string app;
  std::string model;
  SessionKind kind = SessionKind::kUnknown;
  // These three are empty in a listing.
  std::vector<Message> messages;
  std::vector<TokenId> token_ids;
  TemplateOptions options;

  int32_t message_count = 0;
  int32_t token_count = 0;    // as of its last change
  int32_t cached_tokens = 0;  // that the KV cache holds now
  bool busy = false;
  std::chrono::system_clock::time_point create_time;
  std::chrono::system_clock::time_point update_time;
  bool persistent = false;
  Overflow overflow = Overflow::kUnknown;
  std::string cache_scope;
  std::string model_revision;  // the Hub commit that it keeps to; empty for a folder
};

// Places in a session. All before the place is kept.
struct AfterMessage {
  std::string id;
};
struct AtLength {
  int32_t count = 0;  // of messages or, in a token session, of tokens
};
struct TurnsBack {
  int32_t count = 1;  // a turn starts at a user message that follows another role's
};
using SessionPoint = std::variant<AfterMessage, AtLength, TurnsBack>;

struct AppendOptions {
  // Returns only once the KV cache holds the input, and loads the model for that. The input stays
  // in the session even if that fails.
  bool wait = false;
  std::optional<Priority> priority = {};  // default: normal with `wait`, else background
  std::string request_id = {};            // a repeat adds nothing
};

struct ForkOptions {
  std::string name = {};
  std::optional<SessionPoint> point = {};  // how much to copy; default: all
  bool persistent = false;                 // does not follow from the original's
  std::string model = {};                  // another one for a chat; the copy then shares no cache
};

// Both ends are included.
struct MessageRange {
  std::string first_id;
  std::string last_id = {};  // default: the first
};

// The outcome of adding messages to a session.
struct SessionChange {
  SessionInfo session;                           // without its content
  std::vector<std::string> message_ids;          // of the new messages, in order
  std::vector<std::string> dropped_message_ids;  // as in GenerateResult
};

// A handle to a conversation that the daemon keeps, with its KV cache. Cheap to copy, thread-safe,
// and may outlive its Client. Destroying the handle does not end the session; Delete() does.
class Session {
 public:
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] SessionKind kind() const { return kind_; }

  // Takes a turn. The input and the reply join the session when the reply ends or is interrupted;
  // after a cancel or an error the session is as it was. kSessionBusy during another turn.
  Reply Send(const Input& input, const GenerateOptions& options = {},
             const CallOptions& call = {}) const;

  // Ends the turn in progress and keeps what was said: its reply finishes with kInterrupted.
  // False if there was no turn.
  bool Interrupt(const CallOptions& call = {}) const;

  // Adds to the session without asking for a reply, and has it computed ahead of the next turn.
  // This and the next two happen wholly or not at all, and are kSessionBusy during a turn.
  SessionChange Append(const Input& input, const AppendOptions& options = {},
                       const CallOptions& call = {}) const;

  // Drops all after `point`, and gives the session without its content. TurnsBack is not safe to
  // retry.
  SessionInfo Rewind(const SessionPoint& point = TurnsBack{}, const CallOptions& call = {}) const;

  // Puts `messages`, which may be none, in the place of a range.
  SessionChange ReplaceMessages(const MessageRange& range, const std::vector<Message>& messages,
                                const CallOptions& call = {}) const;

  // Starts a session from a copy of this one, as of its last finished turn. The two share their KV
  // cache until one writes to it.
  [[nodiscard]] Session Fork(const ForkOptions& options = {}, const CallOptions& call = {}) const;

  [[nodiscard]] SessionInfo Get(const CallOptions& call = {}) const;

  // A turn in progress fails with kCancelled.
  void Delete(const CallOptions& call = {}) const;

 private:
  friend class Client;
  Session(std::shared_ptr<internal::Transport> transport, const SessionInfo& info,
          std::string expected_model);

  std::shared_ptr<internal::Transport> transport_;
  std::string id_;
  std::string name_;
  SessionKind kind_;
  std::string expected_model_;
};

}  // namespace anelm
