// The calls to ModelService.

#include <utility>

#include "client/cpp/convert.h"
#include "client/cpp/model_name.h"
#include "client/cpp/text.h"
#include "client/cpp/transport.h"

namespace anelm {

using internal::FromProto;
using internal::ResolveModel;
using internal::ResolvePlainPath;
using internal::Utf8;

namespace {

Residency Read(const v1::Residency& proto) {
  Residency residency{.backend = proto.backend(),
                      .weights = proto.weights(),
                      .memory_bytes = proto.memory_bytes(),
                      .form = proto.form(),
                      .fallback_reason = proto.fallback_reason(),
                      .context_tokens = proto.context_tokens(),
                      .simulated = proto.simulated(),
                      .fallback_memory_bytes = proto.fallback_memory_bytes(),
                      .pinned = proto.pinned(),
                      .busy = proto.busy()};
  if (proto.has_expire_time()) residency.expire_time = internal::TimeOf(proto.expire_time());
  for (const v1::FormatBytes& part : proto.formats()) {
    residency.formats.push_back({part.format(), part.bytes()});
  }
  return residency;
}

Alias Read(const v1::Alias& proto) {
  Alias alias{.name = proto.name(),
              .model = proto.model(),
              .backend = proto.backend(),
              .weights = proto.weights(),
              .context_tokens = proto.context_tokens(),
              .pinned = proto.pinned(),
              .draft_model = proto.draft_model()};
  if (proto.has_keep_alive()) alias.keep_alive = std::chrono::seconds(proto.keep_alive().seconds());
  return alias;
}

// Reads a stream of progress that ends with a model.
template <typename Response>
ModelInfo AwaitModel(internal::Stream<Response>& stream, const CallOptions& call) {
  std::optional<ModelInfo> model;
  for (Response response; stream.Read(response);) {
    if (response.has_model()) model = FromProto(response.model());
    if (response.has_progress() && call.on_progress) {
      call.on_progress(FromProto(response.progress()));
    }
  }
  if (!model) throw internal::EndedWithoutResult();
  return *std::move(model);
}

}  // namespace

ModelInfo internal::FromProto(const v1::Model& model) {
  ModelInfo info{.name = model.name(),
                 .revision = model.revision(),
                 .path = model.path(),
                 .architecture = model.architecture(),
                 .parameters = model.parameters(),
                 .disk_bytes = model.disk_bytes(),
                 .context_tokens = model.context_tokens(),
                 .chat = model.chat(),
                 .default_sampling = FromProto(model.default_sampling()),
                 .tools = model.tools(),
                 .reasoning = model.reasoning(),
                 .infill = model.infill(),
                 .embedding_dimensions = model.embedding_dimensions(),
                 .greedy_only = model.greedy_only(),
                 .warnings = {model.warnings().begin(), model.warnings().end()}};
  if (model.has_residency()) info.residency = Read(model.residency());
  return info;
}

std::vector<ModelInfo> Client::ListModels(const CallOptions& call) const {
  return FromProto(transport_->Call(v1::ListModelsRequest(), call).models());
}

ModelInfo Client::GetModel(std::string_view model, const CallOptions& call) const {
  v1::GetModelRequest request;
  request.set_model(ResolveModel(*transport_, model, call));
  return FromProto(transport_->Call(request, call).model());
}

// This and DeleteModel() concern the Hub's cache, whatever lies in the working directory.
ModelInfo Client::PullModel(std::string_view model, const CallOptions& call) const {
  v1::PullModelRequest request;
  request.set_model(ResolvePlainPath(model));
  return AwaitModel(*transport_->Open(request, call), call);
}

int64_t Client::DeleteModel(std::string_view model, const DeleteModelOptions& options,
                            const CallOptions& call) const {
  v1::DeleteModelRequest request;
  request.set_model(ResolvePlainPath(model));
  request.set_force(options.force);
  return transport_->Call(request, call).freed_bytes();
}

ModelInfo Client::LoadModel(std::string_view model, const LoadOptions& options,
                            const CallOptions& call) const {
  v1::LoadModelRequest request;
  request.set_model(ResolveModel(*transport_, model, call));
  if (options.keep_alive) request.mutable_keep_alive()->set_seconds(options.keep_alive->count());
  if (options.pin) request.set_pin(*options.pin);
  return AwaitModel(*transport_->Open(request, call), call);
}

std::vector<std::string> Client::UnloadModel(std::string_view model,
                                             const CallOptions& call) const {
  v1::UnloadModelRequest request;
  request.set_model(ResolveModel(*transport_, model, call));
  return internal::VectorOf(transport_->Call(request, call).models());
}

std::vector<std::string> Client::UnloadAllModels(const CallOptions& call) const {
  v1::UnloadModelRequest request;
  request.set_all(true);
  return internal::VectorOf(transport_->Call(request, call).models());
}

Alias Client::SetAlias(const Alias& alias, const CallOptions& call) const {
  v1::SetAliasRequest request;
  v1::Alias& proto = *request.mutable_alias();
  proto.set_name(Utf8(alias.name, "the alias's name"));
  proto.set_model(ResolveModel(*transport_, alias.model, call));
  proto.set_backend(Utf8(alias.backend, "the backend's name"));
  proto.set_weights(Utf8(alias.weights, "the weights' format"));
  proto.set_context_tokens(alias.context_tokens);
  if (alias.keep_alive) proto.mutable_keep_alive()->set_seconds(alias.keep_alive->count());
  proto.set_pinned(alias.pinned);
  proto.set_draft_model(ResolveModel(*transport_, alias.draft_model, call));
  return Read(transport_->Call(request, call).alias());
}

std::vector<Alias> Client::ListAliases(const CallOptions& call) const {
  const v1::ListAliasesResponse response = transport_->Call(v1::ListAliasesRequest(), call);
  std::vector<Alias> aliases;
  aliases.reserve(response.aliases_size());
  for (const v1::Alias& alias : response.aliases()) aliases.push_back(Read(alias));
  return aliases;
}

void Client::DeleteAlias(std::string_view name, const CallOptions& call) const {
  v1::DeleteAliasRequest request;
  request.set_name(Utf8(name, "the alias's name"));
  transport_->Call(request, call);
}

}  // namespace anelm
