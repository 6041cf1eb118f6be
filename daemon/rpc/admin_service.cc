#include <unistd.h>

#include "anelm/v1/admin.grpc.pb.h"
#include "daemon/base/version.h"
#include "daemon/rpc/call.h"
#include "daemon/rpc/convert.h"
#include "daemon/rpc/describe_model.h"
#include "daemon/rpc/rights.h"
#include "daemon/rpc/services.h"
#include "daemon/rpc/status_text.h"

namespace anelmd {
namespace {

v1::Outcome OutcomeOf(Outcome outcome) {
  constexpr v1::Outcome kOutcomes[] = {v1::OUTCOME_PASSED, v1::OUTCOME_FAILED, v1::OUTCOME_MEASURED,
                                       v1::OUTCOME_UNSETTLED};
  return kOutcomes[static_cast<int>(outcome)];
}

v1::SelfTestResponse ResponseOf(const SelfTestReport& report) {
  v1::SelfTestResponse response;
  v1::SelfTestReport& out = *response.mutable_report();
  out.set_version(std::string(Version()));
  out.set_chip(SendableStatusText(report.chip));
  out.set_os_build(SendableStatusText(report.os_build));
  out.set_simulated(report.simulated);
  out.set_passed(report.passed());
  for (const Finding& finding : report.findings) {
    v1::Finding& added = *out.add_findings();
    added.set_id(finding.id);
    added.set_outcome(OutcomeOf(finding.outcome));
    added.set_question(finding.question);
    added.set_answer(SendableStatusText(finding.answer));
  }
  return response;
}

class AdminService final : public v1::AdminService::CallbackService {
 public:
  AdminService(const Core& core, const Connection& connection)
      : core_(core), connection_(connection) {}

  grpc::ServerUnaryReactor* GetStatus(grpc::CallbackServerContext* context,
                                      const v1::GetStatusRequest* /*request*/,
                                      v1::GetStatusResponse* response) override {
    return RunUnary(connection_, context, [=, this](Call& call) {
      DescribeDaemon(CallerOf(call), *response);
      return absl::OkStatus();
    });
  }

  grpc::ServerWriteReactor<v1::SelfTestResponse>* SelfTest(
      grpc::CallbackServerContext* context, const v1::SelfTestRequest* request) override {
    return RunStream<v1::SelfTestResponse>(
        connection_, context,
        [=, this](Call& call, StreamWriter<v1::SelfTestResponse>& writer) -> absl::Status {
          RETURN_IF_ERROR(CheckAdmin(call.peer().uid));
          const ProgressCallback progress = ProgressWriter<v1::SelfTestResponse>(writer);
          std::shared_ptr<const Model> model;
          if (!request->model().empty()) {
            ASSIGN_OR_RETURN(model, core_.catalog.Open(CallerOf(call), request->model(), progress,
                                                       call.cancellation()));
            RETURN_IF_ERROR(
                core_.catalog.FetchWeights(CallerOf(call), *model, progress, call.cancellation()));
          }
          ASSIGN_OR_RETURN(const SelfTestReport report,
                           core_.devices.SelfTest(model.get(), progress, call.cancellation()));
          writer.Write(ResponseOf(report));
          return absl::OkStatus();
        });
  }

 private:
  void DescribeDaemon(const Caller& caller, v1::GetStatusResponse& out) const {
    out.set_version(std::string(Version()));
    out.set_pid(getpid());
    SetTime(std::chrono::steady_clock::now() - core_.started, *out.mutable_uptime());
    out.set_socket(SendableText(core_.socket.native()));

    const DeviceStatus devices = core_.devices.Status();
    for (const std::string& backend : devices.backends) out.add_backends(backend);
    out.set_cpu_kernels(devices.cpu_kernels);
    out.set_threads(devices.threads);
    out.set_kv_used_bytes(devices.kv_used_bytes);
    out.set_kv_budget_bytes(devices.kv_budget_bytes);
    out.set_active_requests(devices.active_requests);
    if (const auto& engine = devices.neural_engine) {
      v1::NeuralEngineStatus& proto = *out.mutable_neural_engine();
      proto.set_started(engine->started);
      proto.set_chip(engine->chip);
      proto.set_simulated(engine->simulated);
      proto.set_programs_loaded(engine->programs_loaded);
      proto.set_program_budget(engine->program_budget);
    }
    for (const LoadedModel& loaded : ListLoaded(core_, caller)) {
      DescribeModel(core_, *loaded.model, *out.add_loaded_models());
    }

    out.set_sessions(
        static_cast<int>(core_.conversations.sessions().List(caller, /*all_apps=*/true).size()));
    out.set_caller_uid(caller.uid);
    out.set_caller_app(caller.app);
  }

  const Core& core_;
  const Connection& connection_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(const Core& core, const Connection& connection) {
  return std::make_unique<AdminService>(core, connection);
}

}  // namespace anelmd
