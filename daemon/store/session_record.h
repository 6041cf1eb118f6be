#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "daemon/base/caller.h"
#include "daemon/base/token.h"
#include "daemon/text/conversation.h"

// All that a session is, apart from its cache. The database holds these enums' numbers.
namespace anelmd {

enum class SessionKind : uint8_t { kChat = 0, kTokens = 1 };
enum class Overflow : uint8_t { kError = 0, kDropOldest = 1 };
enum class FinishReason : uint8_t { kStop = 0, kLength = 1, kInterrupted = 2, kToolCalls = 3 };

using WallTime = std::chrono::system_clock::time_point;

// What a call with a request id did, so that a repeat can be answered without doing it again.
struct Receipt {
  std::string request_id;
  uint64_t input_digest = 0;
  std::vector<std::string> message_ids;  // that it added to a chat
  std::vector<std::string> dropped_message_ids;
  int length_after = 0;  // of a token session

  // The rest are for a turn.
  std::string text;
  std::string reasoning;
  std::vector<TokenId> tokens;
  FinishReason finish_reason = FinishReason::kStop;
  std::string stop;
  bool context_full = false;
  int prompt_tokens = 0;
  int cached_tokens = 0;
  uint64_t seed = 0;
  std::string backend;
  int reasoning_tokens = 0;
};

// The truth of a session; its KV is only a cache of this. Each change makes a new one.
struct Transcript {
  std::vector<Message> messages;  // of a chat session; one id always means the same message
  TemplateOptions options;
  std::vector<TokenId> tokens;  // of a token session
  int token_count = 0;
  int messages_added = 0;  // ever, which numbers the next
  std::vector<std::shared_ptr<const Receipt>> receipts;
};

// What a listing shows.
struct SessionRecord {
  std::string id;
  std::string name;
  Caller owner;  // never an admin
  SessionKind kind = SessionKind::kChat;
  bool persistent = false;
  Overflow overflow = Overflow::kError;
  std::string cache_scope;

  std::string model;
  std::string model_as_named;  // by its creator, perhaps an alias
  std::string model_revision;
  std::string model_pin;

  WallTime created, updated;
  // These three follow from the transcript.
  int message_count = 0;
  int token_count = 0;
  int64_t text_bytes = 0;
};

}  // namespace anelmd
