#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "daemon/chat/requests.h"
#include "daemon/loader/model.h"

namespace anelmd {

enum class SessionKind : uint8_t { kChat, kTokens };

using WallTime = std::chrono::system_clock::time_point;

// The truth of a session; its KV is only a cache of this. Each turn makes a new one.
struct Transcript {
  std::vector<Message> messages;  // of a chat session
  TemplateOptions options;
  std::vector<TokenId> tokens;  // of a token session
  int token_count = 0;          // the last turn's prompt and reply
  int messages_added = 0;

  [[nodiscard]] bool AwaitsReply() const {
    return !messages.empty() &&
           (messages.back().role == Role::kUser || messages.back().role == Role::kTool);
  }

  // Gives the message its id.
  void Add(Message message) {
    message.id = fmt::format("msg_{}", ++messages_added);
    messages.push_back(std::move(message));
  }
};

// A session as of one moment.
struct SessionInfo {
  std::string id;
  std::string name;
  Caller owner;
  SessionKind kind = SessionKind::kChat;
  std::shared_ptr<const Model> model;
  std::shared_ptr<const Transcript> transcript;
  WallTime created, updated;
  int cached_tokens = 0;
  bool busy = false;
};

}  // namespace anelmd
