#include <spdlog/spdlog.h>

#include "anelm/v1/admin.grpc.pb.h"
#include "daemon/base/version.h"
#include "daemon/config/logging.h"
#include "daemon/rpc/blocking_service.h"
#include "daemon/rpc/convert.h"
#include "daemon/rpc/describe_daemon.h"
#include "daemon/rpc/metrics.h"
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

class AdminService final : public BlockingService<v1::AdminService> {
 public:
  AdminService(const Core& core, const Connection& connection)
      : BlockingService(connection), core_(core) {
    Serve(&AdminService::OnGetStatus, Urgency::kUrgent);
    Serve(&AdminService::OnSelfTest);
    Serve(&AdminService::OnListRequests, Urgency::kUrgent);
    Serve(&AdminService::OnCancelRequest, Urgency::kUrgent);
    Serve(&AdminService::OnGetActivity, Urgency::kUrgent);
    Serve(&AdminService::OnGetMetrics, Urgency::kUrgent);
    Serve(&AdminService::OnSetLogLevel, Urgency::kUrgent);
    Serve(&AdminService::OnShutdown, Urgency::kUrgent);
  }

 private:
  absl::Status OnGetStatus(Call& call, const v1::GetStatusRequest& /*request*/,
                           v1::GetStatusResponse& response) {
    DescribeDaemon(core_, call.caller(), response);
    return absl::OkStatus();
  }

  absl::Status OnSelfTest(Call& call, const v1::SelfTestRequest& request,
                          StreamWriter<v1::SelfTestResponse>& writer) {
    RETURN_IF_ERROR(CheckAdmin(call.peer().uid));
    const ProgressCallback progress = core_.requests.Enter(call, {.model = request.model()})
                                          .Watch(ProgressWriter<v1::SelfTestResponse>(writer));
    std::shared_ptr<const Model> model;
    if (!request.model().empty()) {
      ASSIGN_OR_RETURN(
          model, core_.catalog.Open(call.caller(), request.model(), progress, call.cancellation()));
      RETURN_IF_ERROR(
          core_.catalog.FetchWeights(call.caller(), *model, progress, call.cancellation()));
    }
    ASSIGN_OR_RETURN(const SelfTestReport report,
                     core_.devices.SelfTest(model.get(), progress, call.cancellation()));
    writer.Write(ResponseOf(report));
    return absl::OkStatus();
  }

  absl::Status OnListRequests(Call& call, const v1::ListRequestsRequest& /*request*/,
                              v1::ListRequestsResponse& response) {
    DescribeRequests(core_, call.caller(), response);
    return absl::OkStatus();
  }

  absl::Status OnCancelRequest(Call& call, const v1::CancelRequestRequest& request,
                               v1::CancelRequestResponse& /*response*/) {
    RETURN_IF_ERROR(core_.requests.Cancel(call.caller(), request.id()));
    spdlog::info("user {} cancelled request {}", call.peer().uid, request.id());
    return absl::OkStatus();
  }

  absl::Status OnGetActivity(Call& call, const v1::GetActivityRequest& /*request*/,
                             v1::GetActivityResponse& response) {
    DescribeActivity(core_, call.caller(), response);
    return absl::OkStatus();
  }

  absl::Status OnGetMetrics(Call& call, const v1::GetMetricsRequest& /*request*/,
                            v1::GetMetricsResponse& response) {
    RETURN_IF_ERROR(CheckAdmin(call.peer().uid));
    response.set_text(MetricsText(core_, connection().runner.Counts()));
    return absl::OkStatus();
  }

  absl::Status OnSetLogLevel(Call& call, const v1::SetLogLevelRequest& request,
                             v1::SetLogLevelResponse& response) {
    RETURN_IF_ERROR(CheckAdmin(call.peer().uid));
    response.set_previous_level(std::string(LogLevel()));
    if (!request.level().empty()) RETURN_IF_ERROR(anelmd::SetLogLevel(request.level()));
    return absl::OkStatus();
  }

  absl::Status OnShutdown(Call& call, const v1::ShutdownRequest& /*request*/,
                          v1::ShutdownResponse& /*response*/) {
    RETURN_IF_ERROR(CheckAdmin(call.peer().uid));
    core_.stop.Request(fmt::format("a call from user {}", call.peer().uid));
    return absl::OkStatus();
  }

  const Core& core_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(const Core& core, const Connection& connection) {
  return std::make_unique<AdminService>(core, connection);
}

}  // namespace anelmd
