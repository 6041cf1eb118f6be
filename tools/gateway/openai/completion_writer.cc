#include "tools/gateway/openai/completion_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tools/gateway/openai/logprobs.h"

namespace anelm_gateway {
namespace {

using anelm_tools::Json;

std::string Event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

Json ArrayOf(Json item) {
  Json array = Json::Array();
  array.Append(std::move(item));
  return array;
}

Json NameOf(anelm::FinishReason reason) {
  if (reason == anelm::FinishReason::kLength) return "length";
  return reason == anelm::FinishReason::kToolCalls ? "tool_calls" : "stop";
}

Json CallOf(const std::string& id, const std::string& name, const std::string& arguments) {
  return Json::Object({{"id", id},
                       {"type", "function"},
                       {"function", Json::Object({{"name", name}, {"arguments", arguments}})}});
}

Json MessageOf(const anelm::GenerateResult& result) {
  const bool only_calls = result.text.empty() && !result.tool_calls.empty();
  Json message = Json::Object({{"role", "assistant"},
                               {"content", only_calls ? Json() : Json(result.text)},
                               {"refusal", Json()}});
  if (!result.reasoning.empty()) message.Set("reasoning_content", result.reasoning);
  Json calls = Json::Array();
  for (const anelm::ToolCall& call : result.tool_calls) {
    calls.Append(CallOf(call.id, call.name, call.arguments_json));
  }
  if (!calls.items().empty()) message.Set("tool_calls", std::move(calls));
  return message;
}

// Some clients read one kind of content from a chunk, and one call, so each has its own.
std::vector<Json> ChatDeltasOf(const anelm::Delta& delta) {
  std::vector<Json> deltas;
  deltas.reserve(2 + delta.tool_calls.size());
  if (!delta.reasoning.empty()) {
    deltas.push_back(Json::Object({{"reasoning_content", delta.reasoning}}));
  }
  if (!delta.text.empty()) deltas.push_back(Json::Object({{"content", delta.text}}));
  for (const anelm::ToolCallDelta& piece : delta.tool_calls) {
    Json call =
        piece.name.empty()
            ? Json::Object({{"function", Json::Object({{"arguments", piece.arguments_json}})}})
            : CallOf(piece.id, piece.name, piece.arguments_json);
    call.Set("index", piece.index);
    deltas.push_back(Json::Object({{"tool_calls", ArrayOf(std::move(call))}}));
  }
  return deltas;
}

void AddWarnings(const std::vector<std::string>& warnings, Json& reply) {
  if (!warnings.empty()) reply.Set("warnings", warnings);
}

}  // namespace

std::string ErrorEvent(const ApiError& error) { return Event(error.Body()); }

CompletionWriter::CompletionWriter(const CompletionRequest& request, ReplyHead head)
    : request_(request), head_(std::move(head)), streamed_(request.choices()) {}

std::string CompletionWriter::Whole(const std::vector<anelm::GenerateResult>& results) const {
  Json choices = Json::Array();
  std::vector<std::string> warnings;
  for (size_t i = 0; i < results.size(); ++i) {
    const anelm::GenerateResult& result = results[i];
    int64_t offset = 0;
    choices.Append(Choice(i, chat() ? MessageOf(result) : Json(EchoOf(i) + result.text),
                          Logprobs(result.logprobs, offset), NameOf(result.finish_reason)));
    for (const std::string& warning : result.warnings) {
      if (std::ranges::find(warnings, warning) == warnings.end()) warnings.push_back(warning);
    }
  }
  Json reply = Envelope(std::move(choices));
  reply.Set("usage", Usage(results));
  AddWarnings(warnings, reply);
  return reply.Dump();
}

std::string CompletionWriter::Piece(size_t choice, const anelm::Delta& delta) {
  std::vector<Json> contents;
  if (chat()) contents = ChatDeltasOf(delta);
  if (!chat() && !delta.text.empty()) contents.emplace_back(delta.text);
  Json logprobs;
  if (!delta.logprobs.empty()) {
    logprobs = Logprobs(delta.logprobs, streamed_[choice].characters);
    if (contents.empty()) contents.push_back(chat() ? Json::Object({}) : Json(""));
  }
  std::string events = Open(choice);
  for (Json& content : contents) {
    Json part = Choice(choice, std::move(content), std::exchange(logprobs, Json()), Json());
    events += Event(Envelope(ArrayOf(std::move(part))).Dump());
  }
  return events;
}

std::string CompletionWriter::Ending(size_t choice, const anelm::GenerateResult& result) {
  Json chunk = Envelope(ArrayOf(
      Choice(choice, chat() ? Json::Object({}) : Json(""), Json(), NameOf(result.finish_reason))));
  AddWarnings(result.warnings, chunk);
  return Open(choice) + Event(chunk.Dump());
}

std::string CompletionWriter::Close(const std::vector<anelm::GenerateResult>& results) const {
  if (!request_.include_usage) return Event("[DONE]");
  Json chunk = Envelope(Json::Array());
  chunk.Set("usage", Usage(results));
  return Event(chunk.Dump()) + Event("[DONE]");
}

std::string CompletionWriter::EchoOf(size_t choice) const {
  return request_.echoes.empty() ? "" : request_.echoes[choice / request_.n];
}

Json CompletionWriter::Envelope(Json choices) const {
  const char* chat_object = request_.stream ? "chat.completion.chunk" : "chat.completion";
  Json envelope = Json::Object({{"id", (chat() ? "chatcmpl-" : "cmpl-") + head_.id},
                                {"object", chat() ? chat_object : "text_completion"},
                                {"created", head_.created},
                                {"model", head_.model}});
  envelope.Set("choices", std::move(choices));
  if (request_.include_usage) envelope.Set("usage", Json());
  return envelope;
}

Json CompletionWriter::Choice(size_t choice, Json content, Json logprobs,
                              Json finish_reason) const {
  const char* chat_key = request_.stream ? "delta" : "message";
  Json object = Json::Object({{"index", choice}});
  object.Set(chat() ? chat_key : "text", std::move(content));
  object.Set("logprobs", std::move(logprobs));
  object.Set("finish_reason", std::move(finish_reason));
  return object;
}

Json CompletionWriter::Logprobs(const std::vector<anelm::Logprobs>& places, int64_t& offset) const {
  if (!request_.options.logprobs) return {};
  return chat() ? ChatLogprobs(places) : TextLogprobs(places, offset);
}

Json CompletionWriter::Usage(const std::vector<anelm::GenerateResult>& results) const {
  int64_t prompt = 0;
  int64_t cached = 0;
  int64_t generated = 0;
  int64_t reasoning = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const anelm::Usage& usage = results[i].usage;
    generated += usage.generated_tokens;
    reasoning += usage.reasoning_tokens;
    if (i % request_.n != 0) continue;  // a prompt counts once
    prompt += usage.prompt_tokens;
    cached += usage.cached_tokens;
  }
  return Json::Object(
      {{"prompt_tokens", prompt},
       {"completion_tokens", generated},
       {"total_tokens", prompt + generated},
       {"prompt_tokens_details", Json::Object({{"cached_tokens", cached}})},
       {"completion_tokens_details", Json::Object({{"reasoning_tokens", reasoning}})}});
}

std::string CompletionWriter::Open(size_t choice) {
  if (std::exchange(streamed_[choice].opened, true)) return "";
  if (!chat() && request_.echoes.empty()) return "";
  Json first =
      chat() ? Json::Object({{"role", "assistant"}, {"content", ""}}) : Json(EchoOf(choice));
  return Event(Envelope(ArrayOf(Choice(choice, std::move(first), Json(), Json()))).Dump());
}

}  // namespace anelm_gateway
