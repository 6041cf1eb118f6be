#include "daemon/chat/transcript_edits.h"

#include <algorithm>
#include <set>

#include "daemon/chat/prompts.h"
#include "daemon/store/digest.h"

namespace anelmd {
namespace {

constexpr size_t kMaxRequestIdBytes = 128;

absl::StatusOr<int> IndexOf(const Transcript& transcript, const std::string& id) {
  const auto found = std::ranges::find(transcript.messages, id, &Message::id);
  if (found != transcript.messages.end())
    return static_cast<int>(found - transcript.messages.begin());
  return Error(Reason::kMessageNotFound,
               "the session has no message '{}'; read the session for its messages' ids",
               id.substr(0, 64));
}

absl::StatusOr<int> LengthBefore(const std::vector<Message>& messages, int turns) {
  int found = 0;
  for (int i = static_cast<int>(messages.size()) - 1; i >= 0; --i) {
    const bool starts =
        messages[i].role == Role::kUser && (i == 0 || messages[i - 1].role != Role::kUser);
    if (starts && ++found == turns) return i;
  }
  if (found == 0) {
    return Error(Reason::kInvalidRequest, "the session has no turn to take back; it is unchanged");
  }
  return Error(Reason::kInvalidRequest,
               "cannot go back {} turns in a session that has {}; give at least 1, and no more "
               "than it has",
               turns, found);
}

absl::StatusOr<int> LengthAt(const Transcript& transcript, SessionKind kind,
                             const SessionPoint& point) {
  const bool chat = kind == SessionKind::kChat;
  if (const auto* at = std::get_if<AtLength>(&point)) {
    const int64_t length = chat ? std::ssize(transcript.messages) : std::ssize(transcript.tokens);
    if (at->length >= 0 && at->length <= length) return at->length;
    return Error(Reason::kInvalidRequest,
                 "cannot keep {} {} of a session that has {}; give 0 to {}", at->length,
                 chat ? "messages" : "tokens", length, length);
  }
  if (!chat) {
    return Error(Reason::kInvalidRequest,
                 "a token session has no messages or turns; give the number of tokens to keep");
  }
  if (const auto* back = std::get_if<TurnsBack>(&point)) {
    return LengthBefore(transcript.messages, back->turns);
  }
  ASSIGN_OR_RETURN(const int index, IndexOf(transcript, std::get<AfterMessage>(point).id));
  return index + 1;
}

}  // namespace

bool AwaitsReply(const Transcript& transcript) {
  const std::vector<Message>& messages = transcript.messages;
  return !messages.empty() &&
         (messages.back().role == Role::kUser || messages.back().role == Role::kTool);
}

std::string AddMessage(Transcript& transcript, Message message) {
  message.id = fmt::format("msg_{}", ++transcript.messages_added);
  return transcript.messages.emplace_back(std::move(message)).id;
}

absl::StatusOr<std::vector<std::string>> AddInput(Transcript& transcript, SessionKind kind,
                                                  const Model& model, Input input) {
  std::vector<std::string> ids;
  if (std::holds_alternative<std::monostate>(input)) return ids;
  if (std::holds_alternative<InfillInput>(input)) {
    return Error(Reason::kInvalidRequest, "a session cannot fill a gap; make a one-shot call");
  }
  auto* chat = std::get_if<ChatInput>(&input);
  if (kind == SessionKind::kTokens) {
    if (chat != nullptr) {
      return Error(Reason::kInvalidRequest, "a token session takes no messages; send text or ids");
    }
    ASSIGN_OR_RETURN(const auto more, EncodeInput(model, input, transcript.tokens.empty()));
    transcript.tokens.insert(transcript.tokens.end(), more.begin(), more.end());
    return ids;
  }
  if (chat == nullptr) {
    return Error(Reason::kInvalidRequest, "a chat session takes no raw text or ids; send messages");
  }
  if (chat->options) {
    return Error(Reason::kInvalidRequest,
                 "a session keeps the template options that it was created with; leave them out, "
                 "or create another session");
  }
  ids.reserve(chat->messages.size());
  for (Message& message : chat->messages) ids.push_back(AddMessage(transcript, std::move(message)));
  return ids;
}

absl::Status CutAt(Transcript& transcript, SessionKind kind, const SessionPoint& point) {
  ASSIGN_OR_RETURN(const int length, LengthAt(transcript, kind, point));
  if (kind == SessionKind::kChat) {
    transcript.messages.resize(length);
  } else {
    transcript.tokens.resize(length);
  }
  DropStaleReceipts(transcript);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ReplaceRange(Transcript& transcript,
                                                      const std::string& first,
                                                      const std::string& last,
                                                      std::vector<Message> messages) {
  ASSIGN_OR_RETURN(const int begin, IndexOf(transcript, first));
  ASSIGN_OR_RETURN(const int back, IndexOf(transcript, last));
  if (back < begin) {
    return Error(Reason::kInvalidRequest, "{} comes after {}; name the earlier message first",
                 first, last);
  }
  std::vector<Message>& all = transcript.messages;
  const std::vector<Message> rest(all.begin() + back + 1, all.end());
  all.resize(begin);
  std::vector<std::string> ids;
  ids.reserve(messages.size());
  for (Message& message : messages) ids.push_back(AddMessage(transcript, std::move(message)));
  all.insert(all.end(), rest.begin(), rest.end());
  DropStaleReceipts(transcript);
  return ids;
}

void DropStaleReceipts(Transcript& transcript) {
  std::set<std::string_view> ids;
  for (const Message& message : transcript.messages) ids.insert(message.id);
  std::erase_if(transcript.receipts, [&](const auto& receipt) {
    return receipt->message_ids.empty() ? receipt->length_after > std::ssize(transcript.tokens)
                                        : !ids.contains(receipt->message_ids.back());
  });
}

uint64_t DigestOf(std::string_view call, const Input& input) {
  uint64_t digest = Digest(call);
  const auto add = [&](std::initializer_list<std::string_view> texts) {
    for (const std::string_view text : texts) digest = Digest(text, digest);
  };
  if (const auto* raw = std::get_if<RawText>(&input)) add({"raw", raw->text});
  if (const auto* ids = std::get_if<std::vector<TokenId>>(&input)) {
    digest = Digest(std::as_bytes(std::span(*ids)), digest);
  }
  const auto* chat = std::get_if<ChatInput>(&input);
  if (chat == nullptr) return digest;
  for (const Message& message : chat->messages) {
    add({std::to_string(static_cast<int>(message.role)), message.name, message.tool_call_id});
    for (const Part& part : message.parts) {
      if (const auto* text = std::get_if<TextPart>(&part)) add({"text", text->text});
      if (const auto* thought = std::get_if<ReasoningPart>(&part)) add({"thought", thought->text});
      if (const auto* tool = std::get_if<ToolCallPart>(&part)) {
        add({"call", tool->id, tool->name, tool->arguments_json});
      }
    }
  }
  return digest;
}

absl::StatusOr<const Receipt*> FindReceipt(const Transcript& transcript,
                                           const std::string& request_id, uint64_t input_digest) {
  if (request_id.size() > kMaxRequestIdBytes) {
    return Error(Reason::kInvalidRequest, "the request id has {} bytes; give at most {}",
                 request_id.size(), kMaxRequestIdBytes);
  }
  const auto found = std::ranges::find(transcript.receipts, request_id, &Receipt::request_id);
  if (found == transcript.receipts.end()) return nullptr;
  if ((*found)->input_digest == input_digest) return found->get();
  return Error(Reason::kInvalidRequest,
               "this session has had the request id '{}' with another input; give each request an "
               "id of its own",
               request_id);
}

int64_t BytesOf(const Transcript& transcript) {
  size_t bytes = transcript.tokens.size() * sizeof(TokenId);
  for (const auto& receipt : transcript.receipts) {
    bytes += sizeof(Receipt) + receipt->text.size() + receipt->reasoning.size() +
             receipt->tokens.size() * sizeof(TokenId);
  }
  return TextBytes(transcript.messages) + TextBytes(transcript.options) +
         static_cast<int64_t>(bytes);
}

}  // namespace anelmd
