#include "daemon/rpc/generate_messages.h"

#include "daemon/rpc/status_text.h"

namespace anelmd {
namespace {

SamplingRequest SamplingFrom(const v1::Sampling& proto) {
  SamplingRequest to;
  if (proto.has_temperature()) to.temperature = proto.temperature();
  if (proto.has_top_k()) to.top_k = proto.top_k();
  if (proto.has_top_p()) to.top_p = proto.top_p();
  if (proto.has_min_p()) to.min_p = proto.min_p();
  if (proto.has_repetition_penalty()) to.repetition_penalty = proto.repetition_penalty();
  if (proto.has_presence_penalty()) to.presence_penalty = proto.presence_penalty();
  if (proto.has_frequency_penalty()) to.frequency_penalty = proto.frequency_penalty();
  if (proto.has_seed()) to.seed = proto.seed();
  for (const auto& bias : proto.logit_bias()) to.logit_bias[bias.first] = bias.second;
  return to;
}

absl::StatusOr<Constraint> ConstraintFrom(const v1::Constraint& proto) {
  using enum Constraint::Kind;
  if (proto.has_json_schema()) return Constraint{kJsonSchema, proto.json_schema()};
  if (proto.json_object()) return Constraint{kJsonSchema, R"({"type": "object"})"};
  if (proto.has_regex()) return Constraint{kRegex, proto.regex()};
  if (proto.has_lark()) return Constraint{kLark, proto.lark()};
  if (proto.has_choices()) {
    const auto& texts = proto.choices().texts();
    return Constraint{kChoices, "", {texts.begin(), texts.end()}};
  }
  return Error(Reason::kInvalidRequest,
               "the constraint is of no kind that this daemon knows; give a schema, json_object, a "
               "regex, choices or a grammar, or leave it out");
}

absl::StatusOr<ToolUse> ToolUseFrom(const v1::ToolUse& proto) {
  ToolUse use{.name = proto.name(),
              .single_call = proto.single_call(),
              .strict = proto.strict(),
              .drop_if_unsupported = proto.drop_if_unsupported()};
  if (proto.choice() == v1::TOOL_CHOICE_AUTO) use.choice = ToolChoice::kAuto;
  if (proto.choice() == v1::TOOL_CHOICE_NONE) use.choice = ToolChoice::kNone;
  if (proto.choice() == v1::TOOL_CHOICE_REQUIRED) use.choice = ToolChoice::kRequired;
  if (use.choice || proto.choice() == v1::TOOL_CHOICE_UNSPECIFIED) return use;
  return Error(Reason::kInvalidRequest,
               "this daemon knows no tool choice {}; give auto, none or required",
               static_cast<int>(proto.choice()));
}

v1::FinishReason FinishReasonOf(FinishReason reason) {
  switch (reason) {
    case FinishReason::kStop:
      break;
    case FinishReason::kLength:
      return v1::FINISH_REASON_LENGTH;
    case FinishReason::kInterrupted:
      return v1::FINISH_REASON_INTERRUPTED;
    case FinishReason::kToolCalls:
      return v1::FINISH_REASON_TOOL_CALLS;
  }
  return v1::FINISH_REASON_STOP;
}

void WriteLogprob(const PieceLogprob& token, v1::TokenLogprob& out) {
  out.set_token_id(token.token);
  out.set_piece(token.piece);
  out.set_logprob(token.logprob);
}

}  // namespace

absl::StatusOr<GenerateRequest> FromProto(const v1::GenerateRequest& proto) {
  GenerateRequest request{.model = proto.model(),
                          .session = proto.session(),
                          .sampling = SamplingFrom(proto.sampling()),
                          .stop = {proto.stop().begin(), proto.stop().end()},
                          .ignore_end_tokens = proto.ignore_end_tokens(),
                          .no_fallback = proto.no_fallback()};
  request.request_id = proto.request_id();
  request.cache_scope = proto.cache_scope();
  request.no_speculation = proto.no_speculation();
  request.draft_model = proto.draft_model();
  ASSIGN_OR_RETURN(request.priority, FromProto(proto.priority(), Priority::kNormal));
  if (proto.has_max_tokens()) request.max_tokens = proto.max_tokens();
  ASSIGN_OR_RETURN(request.input, FromProto(proto.input()));
  if (proto.has_constraint()) {
    ASSIGN_OR_RETURN(request.constraint, ConstraintFrom(proto.constraint()));
  }
  ASSIGN_OR_RETURN(request.tool_use, ToolUseFrom(proto.tool_use()));
  const v1::Reasoning& reasoning = proto.reasoning();
  if (reasoning.has_enabled()) request.reasoning.enabled = reasoning.enabled();
  if (reasoning.has_budget_tokens()) request.reasoning.budget_tokens = reasoning.budget_tokens();
  if (proto.has_logprobs()) request.logprobs = proto.logprobs();
  request.reply_start = proto.reply_start();
  return request;
}

v1::GenerateResponse ResponseOf(const ReplyDelta& delta) {
  v1::GenerateResponse response;
  v1::Delta& out = *response.mutable_delta();
  out.set_text(delta.text);
  out.set_reasoning(delta.reasoning);
  out.mutable_token_ids()->Add(delta.tokens.begin(), delta.tokens.end());
  for (const CallDelta& call : delta.calls) {
    v1::ToolCallDelta& piece = *out.add_tool_calls();
    piece.set_index(call.index);
    piece.set_id(call.id);
    piece.set_name(call.name);
    piece.set_arguments_json(call.arguments_json);
  }
  for (const PlaceLogprobs& place : delta.logprobs) {
    v1::Logprobs& added = *out.add_logprobs();
    WriteLogprob(place.chosen, *added.mutable_chosen());
    for (const PieceLogprob& token : place.top) WriteLogprob(token, *added.add_top());
  }
  return response;
}

v1::GenerateResponse ResponseOf(const GenerateResult& result) {
  v1::GenerateResponse response;
  v1::GenerateResult& out = *response.mutable_result();
  out.set_finish_reason(FinishReasonOf(result.finish_reason));
  out.set_stop(result.stop);
  out.mutable_usage()->set_prompt_tokens(result.prompt_tokens);
  out.mutable_usage()->set_cached_tokens(result.cached_tokens);
  out.mutable_usage()->set_generated_tokens(result.generated_tokens);
  out.mutable_usage()->set_guessed_tokens(result.guessed_tokens);
  out.mutable_usage()->set_accepted_guesses(result.accepted_guesses);
  out.mutable_usage()->set_reasoning_tokens(result.reasoning_tokens);
  SetTime(result.load_time, *out.mutable_timings()->mutable_load());
  SetTime(result.prompt_time, *out.mutable_timings()->mutable_prompt());
  SetTime(result.generation_time, *out.mutable_timings()->mutable_generation());
  out.set_model(result.model);
  out.set_backend(result.backend);
  out.set_seed(result.seed);
  out.set_message_id(result.message_id);
  out.set_fallback_reason(SendableStatusText(result.fallback_reason));
  out.set_context_full(result.context_full);
  for (const std::string& id : result.dropped_message_ids) out.add_dropped_message_ids(id);
  out.set_replayed(result.replayed);
  for (const std::string& text : result.warnings) out.add_warnings(SendableStatusText(text));
  return response;
}

}  // namespace anelmd
