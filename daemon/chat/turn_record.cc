#include "daemon/chat/turn_record.h"

#include <algorithm>
#include <utility>

#include "daemon/text/tools.h"

namespace anelmd {

Message AsMessage(std::string_view start, const ReplyDelta& reply) {
  Message message{.role = Role::kAssistant, .generated = start.empty()};
  if (!reply.reasoning.empty()) message.parts.emplace_back(ReasoningPart{reply.reasoning});
  message.parts.emplace_back(TextPart{std::string(start) + reply.text});
  for (const CallDelta& call : reply.calls) {
    if (!IsJsonObject(call.arguments_json)) continue;
    message.parts.emplace_back(ToolCallPart{call.id, call.name, call.arguments_json});
  }
  return message;
}

Receipt ReceiptFor(Receipt receipt, const GenerateResult& result, ReplyDelta reply) {
  receipt.text = std::move(reply.text);
  receipt.reasoning = std::move(reply.reasoning);
  receipt.tokens = std::move(reply.tokens);
  receipt.finish_reason = result.finish_reason;
  receipt.stop = result.stop;
  receipt.context_full = result.context_full;
  receipt.prompt_tokens = result.prompt_tokens;
  receipt.cached_tokens = result.cached_tokens;
  receipt.seed = result.seed;
  receipt.backend = result.backend;
  receipt.reasoning_tokens = result.reasoning_tokens;
  return receipt;
}

ReplyDelta ReplayedReply(const Transcript& transcript, const Receipt& receipt) {
  ReplyDelta reply{receipt.text, receipt.reasoning, receipt.tokens};
  if (receipt.message_ids.empty()) return reply;
  const auto message =
      std::ranges::find(transcript.messages, receipt.message_ids.back(), &Message::id);
  if (message == transcript.messages.end()) return reply;
  for (const Part& part : message->parts) {
    if (const auto* call = std::get_if<ToolCallPart>(&part)) {
      reply.calls.push_back(
          {static_cast<int>(reply.calls.size()), call->id, call->name, call->arguments_json});
    }
  }
  return reply;
}

GenerateResult ReplayedResult(const Receipt& receipt) {
  return {.finish_reason = receipt.finish_reason,
          .stop = receipt.stop,
          .prompt_tokens = receipt.prompt_tokens,
          .cached_tokens = receipt.cached_tokens,
          .generated_tokens = static_cast<int>(receipt.tokens.size()),
          .backend = receipt.backend,
          .seed = receipt.seed,
          .message_id = receipt.message_ids.empty() ? "" : receipt.message_ids.back(),
          .context_full = receipt.context_full,
          .dropped_message_ids = receipt.dropped_message_ids,
          .replayed = true,
          .reasoning_tokens = receipt.reasoning_tokens};
}

}  // namespace anelmd
