#include "anelm/v1/inference.grpc.pb.h"
#include "daemon/base/units.h"
#include "daemon/chat/prompts.h"
#include "daemon/chat/scoring.h"
#include "daemon/rpc/blocking_service.h"
#include "daemon/rpc/convert.h"
#include "daemon/rpc/embed_call.h"
#include "daemon/rpc/generate_messages.h"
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
  if (const auto* gap = std::get_if<InfillInput>(&input)) {
    bytes = std::ssize(gap->prefix) + std::ssize(gap->suffix);
  }
  if (bytes <= kMaxTokenizeBytes) return absl::OkStatus();
  return Error(Reason::kInvalidRequest, "the text has {} bytes; tokenize at most {} at a time",
               bytes, FormatBytes(kMaxTokenizeBytes));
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

class InferenceService final : public BlockingService<v1::InferenceService> {
 public:
  InferenceService(const Core& core, const Connection& connection)
      : BlockingService(connection), core_(core) {
    Serve(&InferenceService::OnGenerate);
    Serve(&InferenceService::OnTokenize);
    Serve(&InferenceService::OnDetokenize);
    Serve(&InferenceService::OnScore);
    Serve(&InferenceService::OnEmbed);
  }

 private:
  absl::Status OnGenerate(Call& call, const v1::GenerateRequest& proto,
                          StreamWriter<v1::GenerateResponse>& writer) {
    ASSIGN_OR_RETURN(GenerateRequest request, FromProto(proto));
    TrackedRequest& tracked =
        core_.requests.Enter(call, {proto.model(), proto.session(), request.priority});
    const auto delta = [&](const ReplyDelta& more) {
      tracked.AddGeneratedTokens(static_cast<int>(more.tokens.size()));
      writer.Write(ResponseOf(more));
    };
    const ReplySink sink{
        tracked.Watch(ProgressWriter<v1::GenerateResponse>(writer)), delta,
        [&](const PromptStart& start) { tracked.Start(Shown(call, proto.model(), start)); }};
    ASSIGN_OR_RETURN(GenerateResult result,
                     core_.conversations.generator().Generate(call.caller(), std::move(request),
                                                              sink, call.cancellation()));
    const PromptStart start =
        Shown(call, proto.model(), {result.model, result.prompt_tokens, result.cached_tokens});
    if (!result.replayed) tracked.Start(start);
    result.model = start.model;
    writer.Write(ResponseOf(result));
    return absl::OkStatus();
  }

  absl::Status OnTokenize(Call& call, const v1::TokenizeRequest& request,
                          v1::TokenizeResponse& response) {
    ASSIGN_OR_RETURN(const Input input, FromProto(request.input()));
    RETURN_IF_ERROR(CheckTokenizeSize(input));
    ASSIGN_OR_RETURN(const auto model, Open(request.model(), call));
    ASSIGN_OR_RETURN(const Prompt prompt, Render(*model, input, !request.omit_generation_prompt()));
    response.set_text(prompt.text);
    response.mutable_token_ids()->Add(prompt.tokens.begin(), prompt.tokens.end());
    return absl::OkStatus();
  }

  absl::Status OnDetokenize(Call& call, const v1::DetokenizeRequest& request,
                            v1::DetokenizeResponse& response) {
    ASSIGN_OR_RETURN(const auto model, Open(request.model(), call));
    const std::span<const TokenId> tokens(request.token_ids().data(), request.token_ids_size());
    ASSIGN_OR_RETURN(*response.mutable_text(),
                     TextOf(*model, tokens, !request.skip_special_tokens()));
    return absl::OkStatus();
  }

  absl::Status OnScore(Call& call, const v1::ScoreRequest& request, v1::ScoreResponse& response) {
    ASSIGN_OR_RETURN(const ScoreRequest asked, RequestFrom(request));
    TrackedRequest& tracked =
        core_.requests.Enter(call, {.model = asked.model, .priority = asked.priority});
    ASSIGN_OR_RETURN(const Scores scores, core_.conversations.generator().Score(
                                              call.caller(), asked, call.cancellation()));
    tracked.Start(Shown(call, asked.model, scores.start));
    for (const TokenScore& score : scores.tokens) {
      v1::TokenScore& out = *response.add_tokens();
      out.set_token_id(score.token);
      out.set_logprob(score.logprob);
      out.set_top_token_id(score.top_token);
      out.set_top_logprob(score.top_logprob);
      response.set_total_logprob(response.total_logprob() + score.logprob);
    }
    response.set_backend(scores.backend);
    response.set_fallback_reason(SendableStatusText(scores.fallback_reason));
    return absl::OkStatus();
  }

  absl::Status OnEmbed(Call& call, const v1::EmbedRequest& request, v1::EmbedResponse& response) {
    return RunEmbed(core_, call, request, response);
  }

  [[nodiscard]] PromptStart Shown(const Call& call, const std::string& asked,
                                  PromptStart start) const {
    start.model = core_.catalog.names().Shown(call.caller(), start.model, asked);
    return start;
  }

  absl::StatusOr<std::shared_ptr<const Model>> Open(std::string_view name, const Call& call) {
    return core_.catalog.Open(call.caller(), name, nullptr, call.cancellation());
  }

  const Core& core_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(const Core& core,
                                                    const Connection& connection) {
  return std::make_unique<InferenceService>(core, connection);
}

}  // namespace anelmd
