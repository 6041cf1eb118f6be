#include "anelm/v1/inference.grpc.pb.h"
#include "daemon/base/units.h"
#include "daemon/chat/prompts.h"
#include "daemon/chat/scoring.h"
#include "daemon/rpc/call.h"
#include "daemon/rpc/convert.h"
#include "daemon/rpc/services.h"
#include "daemon/rpc/status_text.h"

namespace anelmd {
namespace {

// Tokenizing takes about 100 bytes of memory for each byte of text, and cannot be cancelled. This
// is about a million tokens, as many as Detokenize takes.
constexpr int64_t kMaxTokenizeBytes = 4 * kMiB;

absl::Status CheckTokenizeSize(const Input& input) {
  int64_t bytes = 0;
  if (const auto* raw = std::get_if<RawText>(&input)) bytes = std::ssize(raw->text);
  if (const auto* chat = std::get_if<ChatInput>(&input)) {
    bytes = TextBytes(chat->messages) + (chat->options ? TextBytes(*chat->options) : 0);
  }
  if (bytes <= kMaxTokenizeBytes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the text has {} bytes; tokenize at most {} at a time",
               bytes, FormatBytes(kMaxTokenizeBytes));
}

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

absl::StatusOr<GenerateRequest> RequestFrom(const v1::GenerateRequest& proto) {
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
  return request;
}

absl::StatusOr<ScoreRequest> RequestFrom(const v1::ScoreRequest& proto) {
  ScoreRequest request{.model = proto.model(),
                       .no_fallback = proto.no_fallback(),
                       .cache_scope = proto.cache_scope()};
  ASSIGN_OR_RETURN(request.context, FromProto(proto.context()));
  ASSIGN_OR_RETURN(request.continuation, FromProto(proto.continuation()));
  ASSIGN_OR_RETURN(request.priority, FromProto(proto.priority(), Priority::kNormal));
  return request;
}

v1::FinishReason FinishReasonOf(FinishReason reason) {
  if (reason == FinishReason::kStop) return v1::FINISH_REASON_STOP;
  return reason == FinishReason::kLength ? v1::FINISH_REASON_LENGTH : v1::FINISH_REASON_INTERRUPTED;
}

v1::GenerateResponse ResponseOf(const ReplyDelta& delta) {
  v1::GenerateResponse response;
  v1::Delta& out = *response.mutable_delta();
  out.set_text(delta.text);
  out.set_reasoning(delta.reasoning);
  out.mutable_token_ids()->Add(delta.tokens.begin(), delta.tokens.end());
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
  return response;
}

class InferenceService final : public v1::InferenceService::CallbackService {
 public:
  InferenceService(const Core& core, const Connection& connection)
      : core_(core), connection_(connection) {}

  grpc::ServerWriteReactor<v1::GenerateResponse>* Generate(
      grpc::CallbackServerContext* context, const v1::GenerateRequest* proto) override {
    return RunStream<v1::GenerateResponse>(
        connection_, context,
        [=, this](Call& call, StreamWriter<v1::GenerateResponse>& writer) -> absl::Status {
          ASSIGN_OR_RETURN(GenerateRequest request, RequestFrom(*proto));
          TrackedRequest& tracked =
              core_.requests.Enter(call, {proto->model(), proto->session(), request.priority});
          const auto delta = [&](const ReplyDelta& more) {
            tracked.AddGeneratedTokens(static_cast<int>(more.tokens.size()));
            writer.Write(ResponseOf(more));
          };
          const ReplySink sink{
              tracked.Watch(ProgressWriter<v1::GenerateResponse>(writer)), delta,
              [&](const PromptStart& start) { tracked.Start(Shown(call, proto->model(), start)); }};
          ASSIGN_OR_RETURN(GenerateResult result,
                           core_.conversations.generator().Generate(
                               CallerOf(call), std::move(request), sink, call.cancellation()));
          const PromptStart start = Shown(
              call, proto->model(), {result.model, result.prompt_tokens, result.cached_tokens});
          if (!result.replayed) tracked.Start(start);
          result.model = start.model;
          writer.Write(ResponseOf(result));
          return absl::OkStatus();
        });
  }

  grpc::ServerUnaryReactor* Tokenize(grpc::CallbackServerContext* context,
                                     const v1::TokenizeRequest* request,
                                     v1::TokenizeResponse* response) override {
    return RunUnary(connection_, context, [=, this](Call& call) -> absl::Status {
      ASSIGN_OR_RETURN(const Input input, FromProto(request->input()));
      RETURN_IF_ERROR(CheckTokenizeSize(input));
      ASSIGN_OR_RETURN(const auto model, Open(request->model(), call));
      ASSIGN_OR_RETURN(const Prompt prompt,
                       Render(*model, input, !request->omit_generation_prompt()));
      response->set_text(prompt.text);
      response->mutable_token_ids()->Add(prompt.tokens.begin(), prompt.tokens.end());
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* Detokenize(grpc::CallbackServerContext* context,
                                       const v1::DetokenizeRequest* request,
                                       v1::DetokenizeResponse* response) override {
    return RunUnary(connection_, context, [=, this](Call& call) -> absl::Status {
      ASSIGN_OR_RETURN(const auto model, Open(request->model(), call));
      const std::span<const TokenId> tokens(request->token_ids().data(), request->token_ids_size());
      ASSIGN_OR_RETURN(*response->mutable_text(),
                       TextOf(*model, tokens, !request->skip_special_tokens()));
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* Score(grpc::CallbackServerContext* context,
                                  const v1::ScoreRequest* request,
                                  v1::ScoreResponse* response) override {
    return RunUnary(connection_, context, [=, this](Call& call) -> absl::Status {
      ASSIGN_OR_RETURN(const ScoreRequest asked, RequestFrom(*request));
      TrackedRequest& tracked =
          core_.requests.Enter(call, {.model = asked.model, .priority = asked.priority});
      ASSIGN_OR_RETURN(const Scores scores, core_.conversations.generator().Score(
                                                CallerOf(call), asked, call.cancellation()));
      tracked.Start(Shown(call, asked.model, scores.start));
      for (const TokenScore& score : scores.tokens) {
        v1::TokenScore& out = *response->add_tokens();
        out.set_token_id(score.token);
        out.set_logprob(score.logprob);
        out.set_top_token_id(score.top_token);
        out.set_top_logprob(score.top_logprob);
        response->set_total_logprob(response->total_logprob() + score.logprob);
      }
      response->set_backend(scores.backend);
      response->set_fallback_reason(SendableStatusText(scores.fallback_reason));
      return absl::OkStatus();
    });
  }

 private:
  [[nodiscard]] PromptStart Shown(const Call& call, const std::string& asked,
                                  PromptStart start) const {
    start.model = core_.catalog.names().Shown(call.caller(), start.model, asked);
    return start;
  }

  absl::StatusOr<std::shared_ptr<const Model>> Open(std::string_view name, const Call& call) {
    return core_.catalog.Open(CallerOf(call), name, nullptr, call.cancellation());
  }

  const Core& core_;
  const Connection& connection_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(const Core& core,
                                                    const Connection& connection) {
  return std::make_unique<InferenceService>(core, connection);
}

}  // namespace anelmd
