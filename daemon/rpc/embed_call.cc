#include "daemon/rpc/embed_call.h"

#include "daemon/chat/embedding.h"
#include "daemon/rpc/convert.h"

namespace anelmd {
namespace {

absl::StatusOr<EmbedRequest> EmbedRequestFrom(const v1::EmbedRequest& proto) {
  if (proto.inputs_size() > Embedder::kMaxInputs) {
    return Error(Reason::kInvalidRequest, "there are {} inputs; send at most {} at a time",
                 proto.inputs_size(), Embedder::kMaxInputs);
  }
  EmbedRequest request{.model = proto.model(),
                       .dimensions = proto.dimensions(),
                       .prompt_name = proto.prompt_name(),
                       .truncate = proto.truncate()};
  ASSIGN_OR_RETURN(request.priority, FromProto(proto.priority(), Priority::kNormal));
  request.inputs.reserve(proto.inputs_size());
  for (const v1::Input& input : proto.inputs()) {
    ASSIGN_OR_RETURN(request.inputs.emplace_back(), FromProto(input));
  }
  return request;
}

}  // namespace

absl::Status RunEmbed(const Core& core, Call& call, const v1::EmbedRequest& proto,
                      v1::EmbedResponse& response) {
  ASSIGN_OR_RETURN(const EmbedRequest request, EmbedRequestFrom(proto));
  TrackedRequest& tracked =
      core.requests.Enter(call, {.model = request.model, .priority = request.priority});
  const auto shown = [&](const std::string& model) {
    return core.catalog.names().Shown(call.caller(), model, request.model);
  };
  const EmbedSink sink{
      tracked.Watch(),
      [&](const PromptStart& start) { tracked.Start({shown(start.model), start.prompt_tokens}); },
      [&](int tokens, int cached_tokens) { tracked.AddEmbedding(tokens, cached_tokens); }};
  ASSIGN_OR_RETURN(
      const EmbedResult result,
      core.conversations.embedder().Embed(call.caller(), request, sink, call.cancellation()));
  for (const Embedding& embedding : result.embeddings) {
    v1::Embedding& out = *response.add_embeddings();
    out.mutable_values()->Add(embedding.values.begin(), embedding.values.end());
    out.set_token_count(embedding.token_count);
    out.set_truncated(embedding.truncated);
  }
  response.set_fingerprint(result.fingerprint);
  response.set_model(shown(result.model));
  response.set_backend(result.backend);
  return absl::OkStatus();
}

}  // namespace anelmd
