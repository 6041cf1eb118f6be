// The calls to AdminService.

#include <utility>

#include "client/cpp/convert.h"
#include "client/cpp/model_name.h"
#include "client/cpp/text.h"
#include "client/cpp/transport.h"

namespace anelm {

using internal::FromProto;
using internal::KnownUpTo;
using internal::SpanOf;

namespace {

NeuralEngineStatus Read(const v1::NeuralEngineStatus& proto) {
  return {proto.started(), proto.chip(), proto.simulated(), proto.programs_loaded(),
          proto.program_budget()};
}

DaemonStatus Read(const v1::GetStatusResponse& response) {
  return {.version = response.version(),
          .pid = response.pid(),
          .uptime = SpanOf(response.uptime()),
          .socket = response.socket(),
          .backends = {response.backends().begin(), response.backends().end()},
          .cpu_kernels = response.cpu_kernels(),
          .threads = response.threads(),
          .kv_used_bytes = response.kv_used_bytes(),
          .kv_budget_bytes = response.kv_budget_bytes(),
          .loaded_models = FromProto(response.loaded_models()),
          .sessions = response.sessions(),
          .active_requests = response.active_requests(),
          .caller_uid = response.caller_uid(),
          .caller_app = response.caller_app(),
          .neural_engine = response.has_neural_engine()
                               ? std::optional(Read(response.neural_engine()))
                               : std::nullopt,
          .caller_is_admin = response.caller_is_admin(),
          .activated_by = response.activated_by(),
          .executable = response.executable(),
          .config_file = response.config_file(),
          .state_dir = response.state_dir(),
          .hub_cache = response.hub_cache(),
          .weights_used_bytes = response.weights_used_bytes(),
          .weights_budget_bytes = response.weights_budget_bytes()};
}

SelfTestReport Read(const v1::SelfTestReport& report) {
  SelfTestReport out{.version = report.version(),
                     .chip = report.chip(),
                     .os_build = report.os_build(),
                     .simulated = report.simulated(),
                     .passed = report.passed()};
  for (const v1::Finding& finding : report.findings()) {
    out.findings.push_back({finding.id(), KnownUpTo(Outcome::kUnsettled, finding.outcome()),
                            finding.question(), finding.answer()});
  }
  return out;
}

RequestInfo Read(const v1::Request& proto) {
  RequestInfo info{.id = proto.id(),
                   .method = proto.method(),
                   .uid = proto.uid(),
                   .pid = proto.pid(),
                   .app = proto.app(),
                   .model = proto.model(),
                   .session = proto.session(),
                   .age = SpanOf(proto.age()),
                   .prompt_tokens = proto.prompt_tokens(),
                   .generated_tokens = proto.generated_tokens()};
  if (proto.priority() != v1::PRIORITY_UNSPECIFIED) {
    info.priority = KnownUpTo(Priority::kBackground, proto.priority());
  }
  if (proto.has_progress()) info.progress = FromProto(proto.progress());
  return info;
}

Activity Read(const v1::Activity& proto) {
  return {.name = proto.name(),
          .uid = proto.uid(),
          .active_requests = proto.active_requests(),
          .requests = proto.requests(),
          .failed_requests = proto.failed_requests(),
          .computed_tokens = proto.computed_tokens(),
          .cached_tokens = proto.cached_tokens(),
          .generated_tokens = proto.generated_tokens(),
          .kv_bytes = proto.kv_bytes()};
}

template <typename Proto>
auto ReadAll(const internal::Repeated<Proto>& protos) {
  std::vector<decltype(Read(protos[0]))> values;
  values.reserve(protos.size());
  for (const Proto& proto : protos) values.push_back(Read(proto));
  return values;
}

}  // namespace

DaemonStatus Client::GetStatus(const CallOptions& call) const {
  return Read(transport_->Call(v1::GetStatusRequest(), call));
}

SelfTestReport Client::SelfTest(std::string_view model, const CallOptions& call) const {
  v1::SelfTestRequest request;
  request.set_model(internal::ResolveModel(*transport_, model, call));
  const auto stream = transport_->Open(request, call);
  std::optional<SelfTestReport> report;
  for (v1::SelfTestResponse response; stream->Read(response);) {
    if (response.has_report()) report = Read(response.report());
    if (response.has_progress() && call.on_progress) {
      call.on_progress(FromProto(response.progress()));
    }
  }
  if (!report) throw internal::EndedWithoutResult();
  return *std::move(report);
}

std::vector<RequestInfo> Client::ListRequests(const CallOptions& call) const {
  return ReadAll(transport_->Call(v1::ListRequestsRequest(), call).requests());
}

void Client::CancelRequest(uint64_t id, const CallOptions& call) const {
  v1::CancelRequestRequest request;
  request.set_id(id);
  transport_->Call(request, call);
}

ActivityReport Client::GetActivity(const CallOptions& call) const {
  const v1::GetActivityResponse response = transport_->Call(v1::GetActivityRequest(), call);
  return {.apps = ReadAll(response.apps()),
          .models = ReadAll(response.models()),
          .uptime = SpanOf(response.uptime())};
}

std::string Client::GetMetrics(const CallOptions& call) const {
  return transport_->Call(v1::GetMetricsRequest(), call).text();
}

std::string Client::SetLogLevel(std::string_view level, const CallOptions& call) const {
  v1::SetLogLevelRequest request;
  request.set_level(internal::Utf8(level, "the log level"));
  return transport_->Call(request, call).previous_level();
}

void Client::Shutdown(const CallOptions& call) const {
  transport_->Call(v1::ShutdownRequest(), call);
}

}  // namespace anelm
