#include <algorithm>

#include "anelm/v1/model.grpc.pb.h"
#include "daemon/rpc/call.h"
#include "daemon/rpc/convert.h"
#include "daemon/rpc/describe_model.h"
#include "daemon/rpc/rights.h"
#include "daemon/rpc/services.h"

namespace anelmd {
namespace {

class ModelService final : public v1::ModelService::CallbackService {
 public:
  ModelService(const Core& core, const Connection& connection)
      : core_(core), connection_(connection) {}

  grpc::ServerUnaryReactor* ListModels(grpc::CallbackServerContext* context,
                                       const v1::ListModelsRequest* /*request*/,
                                       v1::ListModelsResponse* response) override {
    return RunUnary(connection_, context, [=, this](Call& call) {
      std::vector<ModelSummary> models = core_.catalog.List();
      for (const LoadedModel& loaded : ListLoaded(core_, CallerOf(call))) {
        if (std::ranges::count(models, loaded.model->identity, &ModelSummary::identity) == 0) {
          models.push_back(*loaded.model);
        }
      }
      std::ranges::sort(models, {}, [](const ModelSummary& model) { return model.location.name; });
      for (const ModelSummary& model : models) DescribeModel(core_, model, *response->add_models());
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* GetModel(grpc::CallbackServerContext* context,
                                     const v1::GetModelRequest* request,
                                     v1::GetModelResponse* response) override {
    return RunUnary(connection_, context, [=, this](Call& call) -> absl::Status {
      RETURN_IF_ERROR(CheckMayName(call.peer().uid, request->model()));
      ASSIGN_OR_RETURN(const ModelSummary model,
                       core_.catalog.Find(CallerOf(call), request->model()));
      DescribeModel(core_, model, *response->mutable_model());
      return absl::OkStatus();
    });
  }

  grpc::ServerWriteReactor<v1::PullModelResponse>* PullModel(
      grpc::CallbackServerContext* context, const v1::PullModelRequest* request) override {
    return RunStream<v1::PullModelResponse>(
        connection_, context,
        [=, this](Call& call, StreamWriter<v1::PullModelResponse>& writer) -> absl::Status {
          RETURN_IF_ERROR(CheckMayName(call.peer().uid, request->model()));
          ASSIGN_OR_RETURN(const ModelSummary model,
                           core_.catalog.Pull(CallerOf(call), request->model(),
                                              ProgressWriter<v1::PullModelResponse>(writer),
                                              call.cancellation()));
          v1::PullModelResponse response;
          DescribeModel(core_, model, *response.mutable_model());
          writer.Write(response);
          return absl::OkStatus();
        });
  }

 private:
  const Core& core_;
  const Connection& connection_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeModelService(const Core& core, const Connection& connection) {
  return std::make_unique<ModelService>(core, connection);
}

}  // namespace anelmd
