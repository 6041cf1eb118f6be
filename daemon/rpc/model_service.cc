#include <algorithm>

#include "anelm/v1/model.grpc.pb.h"
#include "daemon/hub/names.h"
#include "daemon/rpc/blocking_service.h"
#include "daemon/rpc/convert.h"
#include "daemon/rpc/describe_model.h"
#include "daemon/rpc/rights.h"
#include "daemon/rpc/services.h"
#include "daemon/rpc/status_text.h"

namespace anelmd {
namespace {

absl::StatusOr<std::chrono::milliseconds> KeepAliveOf(const google::protobuf::Duration& time) {
  if (time.seconds() < 0 || time.nanos() < 0 || time.nanos() >= 1'000'000'000 ||
      time.seconds() >= std::chrono::seconds(kMaxKeepAlive).count()) {
    return Error(Reason::kInvalidRequest,
                 "keep_alive must be from 0 to under {} days; pin a model to keep it for good",
                 kMaxKeepAlive.count() / 24);
  }
  return std::chrono::seconds(time.seconds()) +
         std::chrono::ceil<std::chrono::milliseconds>(std::chrono::nanoseconds(time.nanos()));
}

absl::StatusOr<ModelOptions> OptionsOf(const v1::Alias& alias) {
  if (alias.context_tokens() < 0) {
    return Error(Reason::kInvalidRequest,
                 "context_tokens is {}; give a positive limit, or none for the model's own",
                 alias.context_tokens());
  }
  ModelOptions options{.context_tokens = alias.context_tokens(),
                       .draft_model = alias.draft_model()};
  ASSIGN_OR_RETURN(options.backend, ParseBackendOption(alias.backend()));
  ASSIGN_OR_RETURN(options.weights, ParseWeightsOption(alias.weights()));
  if (alias.has_keep_alive()) {
    ASSIGN_OR_RETURN(options.keep_alive, KeepAliveOf(alias.keep_alive()));
  }
  return options;
}

void DescribeAlias(const Alias& alias, v1::Alias& out) {
  out.set_name(alias.name);
  out.set_model(SendableText(alias.model));
  out.set_backend(std::string(OptionName(alias.options.backend)));
  out.set_weights(std::string(OptionName(alias.options.weights)));
  out.set_context_tokens(alias.options.context_tokens);
  if (alias.options.keep_alive) SetTime(*alias.options.keep_alive, *out.mutable_keep_alive());
  out.set_pinned(alias.pinned);
  out.set_draft_model(SendableText(alias.options.draft_model));
}

class ModelService final : public BlockingService<v1::ModelService> {
 public:
  ModelService(const Core& core, const Connection& connection)
      : BlockingService(connection), core_(core) {
    Serve(&ModelService::OnListModels);
    Serve(&ModelService::OnGetModel);
    Serve(&ModelService::OnPullModel);
    Serve(&ModelService::OnLoadModel);
    Serve(&ModelService::OnUnloadModel);
    Serve(&ModelService::OnDeleteModel);
    Serve(&ModelService::OnSetAlias);
    Serve(&ModelService::OnListAliases);
    Serve(&ModelService::OnDeleteAlias);
  }

 private:
  absl::Status OnListModels(Call& call, const v1::ListModelsRequest& /*request*/,
                            v1::ListModelsResponse& response) {
    std::vector<ModelSummary> models = core_.catalog.List();
    for (const LoadedModel& loaded : ListLoaded(core_, call.caller())) {
      const auto is_it = [&](const ModelSummary& model) { return Serves(core_, loaded, model); };
      if (std::ranges::none_of(models, is_it)) models.push_back(*loaded.model);
    }
    std::ranges::sort(models, {}, [](const ModelSummary& model) { return model.location.name; });
    for (const ModelSummary& model : models) DescribeModel(core_, model, *response.add_models());
    return absl::OkStatus();
  }

  absl::Status OnGetModel(Call& call, const v1::GetModelRequest& request,
                          v1::GetModelResponse& response) {
    const Caller& caller = call.caller();
    ASSIGN_OR_RETURN(const ModelSummary model, core_.catalog.Find(caller, request.model()));
    DescribeFor(caller, request.model(), model, *response.mutable_model());
    return absl::OkStatus();
  }

  absl::Status OnPullModel(Call& call, const v1::PullModelRequest& request,
                           StreamWriter<v1::PullModelResponse>& writer) {
    const Caller& caller = call.caller();
    TrackedRequest& tracked = core_.requests.Enter(call, {.model = request.model()});
    ASSIGN_OR_RETURN(
        const ModelSummary model,
        core_.catalog.Pull(caller, request.model(),
                           tracked.Watch(ProgressWriter<v1::PullModelResponse>(writer)),
                           call.cancellation()));
    v1::PullModelResponse response;
    DescribeFor(caller, request.model(), model, *response.mutable_model());
    writer.Write(response);
    return absl::OkStatus();
  }

  absl::Status OnLoadModel(Call& call, const v1::LoadModelRequest& request,
                           StreamWriter<v1::LoadModelResponse>& writer) {
    TrackedRequest& tracked = core_.requests.Enter(call, {.model = request.model()});
    v1::LoadModelResponse response;
    RETURN_IF_ERROR(Load(call, request,
                         tracked.Watch(ProgressWriter<v1::LoadModelResponse>(writer)),
                         *response.mutable_model()));
    writer.Write(response);
    return absl::OkStatus();
  }

  absl::Status OnUnloadModel(Call& call, const v1::UnloadModelRequest& request,
                             v1::UnloadModelResponse& response) {
    RETURN_IF_ERROR(CheckAdmin(call.peer().uid));
    std::optional<Target> target;
    if (!request.all()) {
      ASSIGN_OR_RETURN(target, names().Resolve(call.caller(), request.model()));
    } else if (!request.model().empty()) {
      return Error(Reason::kInvalidRequest, "both `model` and `all` are set; set only one");
    }
    ASSIGN_OR_RETURN(const auto unloaded, core_.loader.Unload(target, call.cancellation()));
    for (const std::string& name : unloaded) response.add_models(SendableText(name));
    return absl::OkStatus();
  }

  absl::Status OnDeleteModel(Call& call, const v1::DeleteModelRequest& request,
                             v1::DeleteModelResponse& response) {
    RETURN_IF_ERROR(CheckAdmin(call.peer().uid));
    const auto aliases = names().aliases().Last();
    if (const auto alias = aliases->find(WithoutOuterSpace(request.model()));
        alias != aliases->end()) {
      return Error(Reason::kInvalidRequest,
                   "'{}' is an alias of {}; name that to remove its files, or remove the alias",
                   alias->first, alias->second.model);
    }
    const auto unload = [&](std::string_view repo, const std::vector<std::string>& models) {
      return core_.loader.UnloadIfIdle(repo, models, call.cancellation());
    };
    ASSIGN_OR_RETURN(const int64_t freed,
                     core_.catalog.hub().Remove(request.model(), request.force(), unload));
    core_.devices.ReleaseLeftovers();
    response.set_freed_bytes(freed);
    return absl::OkStatus();
  }

  absl::Status OnSetAlias(Call& call, const v1::SetAliasRequest& request,
                          v1::SetAliasResponse& response) {
    RETURN_IF_ERROR(CheckAdmin(call.peer().uid));
    ASSIGN_OR_RETURN(const Alias alias, CheckAlias(call.caller(), request.alias()));
    RETURN_IF_ERROR(names().aliases().Set(alias));
    core_.loader.Reconsider();
    DescribeAlias(alias, *response.mutable_alias());
    return absl::OkStatus();
  }

  absl::Status OnListAliases(Call& call, const v1::ListAliasesRequest& /*request*/,
                             v1::ListAliasesResponse& response) {
    const Caller& caller = call.caller();
    ASSIGN_OR_RETURN(const auto aliases, names().aliases().Read());
    for (const auto& [name, alias] : *aliases) {
      v1::Alias& out = *response.add_aliases();
      DescribeAlias(alias, out);
      if (!names().MayName(caller, alias.model)) out.clear_model();
      if (!names().MayName(caller, alias.options.draft_model)) out.clear_draft_model();
    }
    return absl::OkStatus();
  }

  absl::Status OnDeleteAlias(Call& call, const v1::DeleteAliasRequest& request,
                             v1::DeleteAliasResponse& /*response*/) {
    RETURN_IF_ERROR(CheckAdmin(call.peer().uid));
    RETURN_IF_ERROR(names().aliases().Delete(request.name()));
    core_.loader.Reconsider();
    return absl::OkStatus();
  }

  [[nodiscard]] ModelNames& names() const { return core_.catalog.names(); }

  // A folder that the caller reached only through an alias goes by that.
  void DescribeFor(const Caller& caller, const std::string& asked, const ModelSummary& model,
                   v1::Model& out) const {
    DescribeModel(core_, model, out);
    if (names().MayName(caller, model.location.name)) return;
    out.set_name(asked.empty() ? std::string(kDefaultAlias) : SendableText(asked));
    out.clear_path();
  }

  absl::Status Load(const Call& call, const v1::LoadModelRequest& request,
                    const ProgressCallback& progress, v1::Model& out) const {
    const Caller& caller = call.caller();
    Stay stay;
    if (request.has_pin()) stay.pin = request.pin();
    if (request.has_keep_alive()) {
      ASSIGN_OR_RETURN(stay.keep_alive, KeepAliveOf(request.keep_alive()));
    }
    if (stay.pin || stay.keep_alive) {
      RETURN_IF_ERROR(WithContext(CheckAdmin(caller.uid), "to pin a model or set its keep-alive"));
    }
    ASSIGN_OR_RETURN(const auto model,
                     core_.catalog.Open(caller, request.model(), progress, call.cancellation()));
    RETURN_IF_ERROR(core_.loader.Load(caller, model, progress, call.cancellation(), stay).status());
    DescribeFor(caller, request.model(), *model, out);
    return absl::OkStatus();
  }

  // Refuses now what would fail at every request.
  [[nodiscard]] absl::StatusOr<Alias> CheckAlias(const Caller& caller,
                                                 const v1::Alias& asked) const {
    if (WithoutOuterSpace(asked.model()).empty()) {
      return Error(Reason::kInvalidRequest, "the alias names no model; give a repo id or a folder");
    }
    ASSIGN_OR_RETURN(const ModelOptions options, OptionsOf(asked));
    RETURN_IF_ERROR(core_.devices.VariantFor(options).status());
    ASSIGN_OR_RETURN(const Target target, Existing(caller, asked.model()));
    if (!options.draft_model.empty()) {
      RETURN_IF_ERROR(
          WithContext(Existing(caller, options.draft_model).status(), "the draft model"));
    }
    return Alias{asked.name(), target.model, options, asked.pinned()};
  }

  // A Hub model need not be there yet.
  [[nodiscard]] absl::StatusOr<Target> Existing(const Caller& caller,
                                                const std::string& name) const {
    ASSIGN_OR_RETURN(Target target, names().Resolve(caller, name));
    if (target.is_folder()) RETURN_IF_ERROR(core_.catalog.Find(caller, target.model).status());
    return target;
  }

  const Core& core_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeModelService(const Core& core, const Connection& connection) {
  return std::make_unique<ModelService>(core, connection);
}

}  // namespace anelmd
