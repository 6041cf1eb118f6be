#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "anelm/call.h"
#include "anelm/input.h"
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

struct SessionOptions {
  std::string name = {};  // optional; unique within the app
  SessionKind kind = SessionKind::kChat;
  std::vector<Message> messages = {};  // the first ones, such as a system message
  TemplateOptions options = {};        // for all of its turns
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
  int32_t token_count = 0;    // of the last turn's prompt and reply
  int32_t cached_tokens = 0;  // that the KV cache holds now
  bool busy = false;
  std::chrono::system_clock::time_point create_time;
  std::chrono::system_clock::time_point update_time;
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
