#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/chat/chat_parts.h"
#include "daemon/chat/transcript_edits.h"

namespace anelmd {

// session.proto documents these.

struct NewSession {
  std::string model;
  std::string name;
  SessionKind kind = SessionKind::kChat;
  ChatInput content;
  bool persistent = false;
  Overflow overflow = Overflow::kError;
  std::string cache_scope;
};

struct AppendRequest {
  std::string session;
  Input input;
  bool wait = false;
  Priority priority = Priority::kBackground;
  std::string request_id;
};

struct ForkRequest {
  std::string session;
  std::string name;
  std::optional<SessionPoint> point;
  bool persistent = false;
  std::string model;
};

struct ReplaceRequest {
  std::string session;
  std::string first_message_id;
  std::string last_message_id;
  std::vector<Message> messages;
};

struct EditResult {
  SessionInfo session;
  std::vector<std::string> message_ids;
  std::vector<std::string> dropped_message_ids;
};

// Every change to a session but a turn. It refuses what no turn could then go on from, and leaves
// the session as it was. Thread-safe; calls block.
class SessionEditor {
 public:
  explicit SessionEditor(const ChatParts& parts) : parts_(parts) {}

  absl::StatusOr<SessionInfo> Create(const Caller& caller, NewSession request,
                                     const Cancellation& cancellation);
  absl::StatusOr<SessionInfo> Fork(const Caller& caller, const ForkRequest& request,
                                   const Cancellation& cancellation);
  absl::StatusOr<EditResult> Append(const Caller& caller, AppendRequest request,
                                    const Cancellation& cancellation);
  absl::StatusOr<SessionInfo> Rewind(const Caller& caller, const std::string& session,
                                     const SessionPoint& point, const Cancellation& cancellation);
  absl::StatusOr<EditResult> Replace(const Caller& caller, ReplaceRequest request,
                                     const Cancellation& cancellation);
  absl::Status Delete(const Caller& caller, std::string_view session);

 private:
  // A turn that has a copy of its transcript to change.
  struct Edit {
    const Caller& caller;
    std::unique_ptr<SessionTable::Turn> turn;
    std::shared_ptr<const Model> model;
    Transcript transcript;
  };

  absl::StatusOr<Edit> Begin(const Caller& caller, std::string_view session,
                             const Cancellation& cancellation);
  absl::Status CommitCut(Edit& edit);
  bool ComputeIfLoaded(const Edit& edit, Priority priority, std::vector<TokenId> ahead);
  absl::Status ComputeNow(const Edit& edit, Priority priority, const std::vector<TokenId>& ahead);

  const ChatParts parts_;
};

}  // namespace anelmd
