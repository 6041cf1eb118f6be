#include "client/cpp/convert.h"

#include <fmt/core.h>

#include "client/cpp/text.h"

namespace anelm::internal {
namespace {

using std::chrono::nanoseconds;
using std::chrono::seconds;

void Write(const Message& message, std::string_view what, v1::Message& out) {
  out.set_role(static_cast<v1::Role>(message.role));
  out.set_name(Utf8(message.name, what));
  out.set_tool_call_id(Utf8(message.tool_call_id, what));
  if (!message.reasoning.empty()) out.add_parts()->set_reasoning(Utf8(message.reasoning, what));
  if (!message.text.empty() || message.tool_calls.empty()) {
    out.add_parts()->set_text(Utf8(message.text, what));
  }
  for (const ToolCall& call : message.tool_calls) {
    v1::ToolCall& part = *out.add_parts()->mutable_tool_call();
    part.set_id(Utf8(call.id, what));
    part.set_name(Utf8(call.name, what));
    part.set_arguments_json(Utf8(call.arguments_json, what));
  }
}

void Write(const std::vector<Message>& messages, Repeated<v1::Message>& out) {
  for (size_t i = 0; i < messages.size(); ++i) {
    Write(messages[i], fmt::format("messages[{}]", i), *out.Add());
  }
}

// For the two requests that hold `messages` and `options`.
template <typename Proto>
void WriteChat(const std::vector<Message>& messages, const TemplateOptions& options, Proto& out) {
  Write(messages, *out.mutable_messages());
  // A session refuses a turn that has options, even empty ones.
  if (options == TemplateOptions{}) return;
  v1::TemplateOptions& proto = *out.mutable_options();
  for (const Tool& tool : options.tools) {
    const std::string what = fmt::format("tools[{}]", proto.tools_size());
    v1::Tool& added = *proto.add_tools();
    added.set_name(Utf8(tool.name, what));
    added.set_description(Utf8(tool.description, what));
    added.set_parameters_json(Utf8(tool.parameters_json, what));
    added.set_definition_json(Utf8(tool.definition_json, what));
  }
  proto.set_variables_json(Utf8(options.variables_json, "variables_json"));
  if (options.time) {
    const auto whole = std::chrono::floor<seconds>(*options.time);
    proto.mutable_time()->set_seconds(whole.time_since_epoch().count());
    proto.mutable_time()->set_nanos(
        static_cast<int32_t>(nanoseconds(*options.time - whole).count()));
  }
}

void Write(const Sampling& sampling, v1::Sampling& out) {
  if (sampling.temperature) out.set_temperature(*sampling.temperature);
  if (sampling.top_k) out.set_top_k(*sampling.top_k);
  if (sampling.top_p) out.set_top_p(*sampling.top_p);
  if (sampling.min_p) out.set_min_p(*sampling.min_p);
  if (sampling.repetition_penalty) out.set_repetition_penalty(*sampling.repetition_penalty);
  if (sampling.presence_penalty) out.set_presence_penalty(*sampling.presence_penalty);
  if (sampling.frequency_penalty) out.set_frequency_penalty(*sampling.frequency_penalty);
  for (const auto& [id, bias] : sampling.logit_bias) (*out.mutable_logit_bias())[id] = bias;
  if (sampling.seed) out.set_seed(*sampling.seed);
}

void Write(const Constraint& constraint, v1::Constraint& out) {
  if (const auto* schema = std::get_if<JsonSchema>(&constraint)) {
    out.set_json_schema(Utf8(schema->json, "the schema"));
  } else if (const auto* regex = std::get_if<Regex>(&constraint)) {
    out.set_regex(Utf8(regex->pattern, "the pattern"));
  } else if (const auto* lark = std::get_if<Lark>(&constraint)) {
    out.set_lark(Utf8(lark->grammar, "the grammar"));
  } else if (const auto* choices = std::get_if<Choices>(&constraint)) {
    v1::Choices& list = *out.mutable_choices();
    for (const std::string& text : choices->texts) list.add_texts(Utf8(text, "a choice"));
  } else {
    out.set_json_object(true);
  }
}

void Write(const ToolUse& use, v1::ToolUse& out) {
  if (use.choice) out.set_choice(static_cast<v1::ToolChoice>(*use.choice));
  out.set_name(Utf8(use.name, "the chosen tool's name"));
  out.set_single_call(use.single_call);
  out.set_strict(use.strict);
  out.set_drop_if_unsupported(use.drop_if_unsupported);
}

TokenLogprob Read(const v1::TokenLogprob& token) {
  return {.token_id = token.token_id(), .piece = token.piece(), .logprob = token.logprob()};
}

Message Read(const v1::Message& proto) {
  Message message{.role = KnownUpTo(Role::kTool, proto.role()),
                  .name = proto.name(),
                  .tool_call_id = proto.tool_call_id(),
                  .id = proto.id()};
  for (const v1::Part& part : proto.parts()) {
    message.text += part.text();
    message.reasoning += part.reasoning();
    if (part.has_tool_call()) {
      const v1::ToolCall& call = part.tool_call();
      message.tool_calls.push_back({call.id(), call.name(), call.arguments_json()});
    }
  }
  return message;
}

TemplateOptions Read(const v1::TemplateOptions& proto) {
  TemplateOptions options{.variables_json = proto.variables_json()};
  for (const v1::Tool& tool : proto.tools()) {
    options.tools.push_back(
        {tool.name(), tool.description(), tool.parameters_json(), tool.definition_json()});
  }
  if (proto.has_time()) options.time = TimeOf(proto.time());
  return options;
}

}  // namespace

v1::Input ToProto(const Input& input, PlainText plain) {
  v1::Input out;
  if (const auto* text = std::get_if<std::string>(&input.value())) {
    if (plain == PlainText::kRaw) {
      out.set_text(Utf8(*text, "the text"));
    } else {
      Write(Message::User(*text), "the prompt", *out.mutable_chat()->add_messages());
    }
  } else if (const auto* chat = std::get_if<Chat>(&input.value())) {
    WriteChat(chat->messages, chat->options, *out.mutable_chat());
  } else if (const auto* raw = std::get_if<RawText>(&input.value())) {
    out.set_text(Utf8(raw->text, "the text"));
  } else if (const auto* tokens = std::get_if<Tokens>(&input.value())) {
    out.mutable_tokens()->mutable_ids()->Add(tokens->ids.begin(), tokens->ids.end());
  } else if (const auto* gap = std::get_if<Infill>(&input.value())) {
    out.mutable_infill()->set_prefix(Utf8(gap->prefix, "the prefix"));
    out.mutable_infill()->set_suffix(Utf8(gap->suffix, "the suffix"));
  }
  return out;
}

v1::GenerateRequest ToProto(const Input& input, PlainText plain, const GenerateOptions& options) {
  v1::GenerateRequest out;
  if (!IsEmpty(input)) *out.mutable_input() = ToProto(input, plain);
  Write(options.sampling, *out.mutable_sampling());
  if (options.max_tokens) out.set_max_tokens(*options.max_tokens);
  for (const std::string& stop : options.stop) out.add_stop(Utf8(stop, "a stop string"));
  out.set_ignore_end_tokens(options.ignore_end_tokens);
  out.set_no_fallback(options.no_fallback);
  out.set_no_speculation(options.no_speculation);
  out.set_priority(ToProto(options.priority));
  out.set_request_id(Utf8(options.request_id, "the request id"));
  if (!std::holds_alternative<std::monostate>(options.constraint)) {
    Write(options.constraint, *out.mutable_constraint());
  }
  Write(options.tool_use, *out.mutable_tool_use());
  if (out.tool_use().ByteSizeLong() == 0) out.clear_tool_use();
  const Reasoning& reasoning = options.reasoning;
  if (reasoning.enabled) out.mutable_reasoning()->set_enabled(*reasoning.enabled);
  if (reasoning.budget_tokens) out.mutable_reasoning()->set_budget_tokens(*reasoning.budget_tokens);
  if (options.logprobs) out.set_logprobs(*options.logprobs);
  out.set_reply_start(Utf8(options.reply_start, "the reply's start"));
  out.set_cache_scope(Utf8(options.cache_scope, "the cache scope"));
  return out;
}

v1::CreateSessionRequest ToProto(const SessionOptions& options) {
  v1::CreateSessionRequest out;
  out.set_name(Utf8(options.name, "the session's name"));
  out.set_kind(static_cast<v1::SessionKind>(options.kind));
  WriteChat(options.messages, options.options, out);
  out.set_persistent(options.persistent);
  out.set_overflow(static_cast<v1::Overflow>(options.overflow));
  out.set_cache_scope(Utf8(options.cache_scope, "the cache scope"));
  return out;
}

v1::ReplaceMessagesRequest ToProto(const MessageRange& range,
                                   const std::vector<Message>& messages) {
  v1::ReplaceMessagesRequest out;
  out.set_first_message_id(Utf8(range.first_id, "the message's id"));
  out.set_last_message_id(Utf8(range.last_id, "the message's id"));
  Write(messages, *out.mutable_messages());
  return out;
}

v1::SessionPoint ToProto(const SessionPoint& point) {
  v1::SessionPoint out;
  if (const auto* after = std::get_if<AfterMessage>(&point)) {
    out.set_after_message_id(Utf8(after->id, "the message's id"));
  } else if (const auto* length = std::get_if<AtLength>(&point)) {
    out.set_length(length->count);
  } else {
    out.set_turns_back(std::get<TurnsBack>(point).count);
  }
  return out;
}

Sampling FromProto(const v1::Sampling& proto) {
  Sampling sampling;
  if (proto.has_temperature()) sampling.temperature = proto.temperature();
  if (proto.has_top_k()) sampling.top_k = proto.top_k();
  if (proto.has_top_p()) sampling.top_p = proto.top_p();
  if (proto.has_min_p()) sampling.min_p = proto.min_p();
  if (proto.has_repetition_penalty()) sampling.repetition_penalty = proto.repetition_penalty();
  if (proto.has_presence_penalty()) sampling.presence_penalty = proto.presence_penalty();
  if (proto.has_frequency_penalty()) sampling.frequency_penalty = proto.frequency_penalty();
  for (const auto& entry : proto.logit_bias()) sampling.logit_bias[entry.first] = entry.second;
  if (proto.has_seed()) sampling.seed = proto.seed();
  return sampling;
}

Progress FromProto(const v1::Progress& progress) {
  return {.stage = KnownUpTo(Stage::kChecking, progress.stage()),
          .done = progress.done(),
          .total = progress.total(),
          .item = progress.item()};
}

Delta FromProto(const v1::Delta& delta) {
  Delta out{.text = delta.text(),
            .reasoning = delta.reasoning(),
            .token_ids = {delta.token_ids().begin(), delta.token_ids().end()}};
  for (const v1::ToolCallDelta& call : delta.tool_calls()) {
    out.tool_calls.push_back({call.index(), call.id(), call.name(), call.arguments_json()});
  }
  for (const v1::Logprobs& place : delta.logprobs()) {
    Logprobs& added = out.logprobs.emplace_back(Logprobs{.chosen = Read(place.chosen())});
    for (const v1::TokenLogprob& token : place.top()) added.top.push_back(Read(token));
  }
  return out;
}

EmbedResult FromProto(const v1::EmbedResponse& response) {
  EmbedResult result{.fingerprint = response.fingerprint(),
                     .model = response.model(),
                     .backend = response.backend()};
  for (const v1::Embedding& one : response.embeddings()) {
    result.embeddings.push_back(
        {{one.values().begin(), one.values().end()}, one.token_count(), one.truncated()});
  }
  return result;
}

ScoreResult FromProto(const v1::ScoreResponse& response) {
  ScoreResult result{.total_logprob = response.total_logprob(),
                     .backend = response.backend(),
                     .fallback_reason = response.fallback_reason()};
  for (const v1::TokenScore& token : response.tokens()) {
    result.tokens.push_back(
        {token.token_id(), token.logprob(), token.top_token_id(), token.top_logprob()});
  }
  return result;
}

SessionInfo FromProto(const v1::Session& session) {
  SessionInfo info{.id = session.id(),
                   .name = session.name(),
                   .app = session.app(),
                   .model = session.model(),
                   .kind = KnownUpTo(SessionKind::kTokens, session.kind()),
                   .token_ids = {session.token_ids().begin(), session.token_ids().end()},
                   .options = Read(session.options()),
                   .message_count = session.message_count(),
                   .token_count = session.token_count(),
                   .cached_tokens = session.cached_tokens(),
                   .busy = session.busy(),
                   .create_time = TimeOf(session.create_time()),
                   .update_time = TimeOf(session.update_time()),
                   .persistent = session.persistent(),
                   .overflow = KnownUpTo(Overflow::kDropOldest, session.overflow()),
                   .cache_scope = session.cache_scope(),
                   .model_revision = session.model_revision()};
  for (const v1::Message& message : session.messages()) info.messages.push_back(Read(message));
  return info;
}

void Complete(const v1::GenerateResult& ending, GenerateResult& result) {
  result.finish_reason = KnownUpTo(FinishReason::kToolCalls, ending.finish_reason());
  result.stop = ending.stop();
  result.usage = {.prompt_tokens = ending.usage().prompt_tokens(),
                  .cached_tokens = ending.usage().cached_tokens(),
                  .generated_tokens = ending.usage().generated_tokens(),
                  .guessed_tokens = ending.usage().guessed_tokens(),
                  .accepted_guesses = ending.usage().accepted_guesses(),
                  .reasoning_tokens = ending.usage().reasoning_tokens()};
  result.timings = {.load = SpanOf(ending.timings().load()),
                    .prompt = SpanOf(ending.timings().prompt()),
                    .generation = SpanOf(ending.timings().generation())};
  result.model = ending.model();
  result.backend = ending.backend();
  result.seed = ending.seed();
  result.message_id = ending.message_id();
  result.fallback_reason = ending.fallback_reason();
  result.context_full = ending.context_full();
  result.dropped_message_ids = VectorOf(ending.dropped_message_ids());
  result.replayed = ending.replayed();
  result.warnings = VectorOf(ending.warnings());
}

}  // namespace anelm::internal
