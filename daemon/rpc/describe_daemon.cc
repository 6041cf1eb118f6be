#include "daemon/rpc/describe_daemon.h"

#include <unistd.h>

#include "daemon/base/version.h"
#include "daemon/config/quota.h"
#include "daemon/rpc/convert.h"
#include "daemon/rpc/describe_model.h"
#include "daemon/rpc/metrics.h"
#include "daemon/rpc/status_text.h"

namespace anelmd {
namespace {

void DescribeWholeDaemon(const Core& core, const DeviceStatus& devices,
                         v1::GetStatusResponse& out) {
  out.set_executable(SendableText(core.launch.executable.native()));
  out.set_config_file(SendableText(core.launch.config_file.native()));
  out.set_state_dir(SendableText(core.settings.state_dir.native()));
  out.set_hub_cache(SendableText(core.settings.hub.cache.native()));
  out.set_kv_used_bytes(devices.kv_used_bytes);
  out.set_weights_used_bytes(devices.weights_used_bytes);
  out.set_active_requests(devices.active_requests);
  if (devices.neural_engine) {
    out.mutable_neural_engine()->set_programs_loaded(devices.neural_engine->programs_loaded);
  }
}

// The totals would tell of other users' requests and models.
void DescribeOwnPart(const Core& core, const DeviceStatus& devices, const Caller& caller,
                     v1::GetStatusResponse& out) {
  const auto kv = devices.kv_used_by_quota.find(QuotasOf(core.settings.limits, caller).front().key);
  if (kv != devices.kv_used_by_quota.end()) out.set_kv_used_bytes(kv->second);
  int64_t weights = 0;
  for (const v1::Model& model : out.loaded_models()) {
    weights += model.residency().memory_bytes() + model.residency().fallback_memory_bytes();
  }
  out.set_weights_used_bytes(weights);
  out.set_active_requests(static_cast<int>(core.requests.List(caller).size()));
}

void AddRows(const ActivityTable::Rows& rows,
             google::protobuf::RepeatedPtrField<v1::Activity>& to) {
  for (const auto& [key, activity] : rows) {
    v1::Activity& out = *to.Add();
    out.set_uid(key.first);
    out.set_name(key.second);
    out.set_active_requests(static_cast<int>(activity.active_requests));
    out.set_requests(activity.requests);
    out.set_failed_requests(activity.failed_requests);
    out.set_computed_tokens(activity.computed_tokens);
    out.set_cached_tokens(activity.cached_tokens);
    out.set_generated_tokens(activity.generated_tokens);
    out.set_kv_bytes(activity.kv_bytes);
  }
}

}  // namespace

void DescribeDaemon(const Core& core, const Caller& caller, v1::GetStatusResponse& out) {
  out.set_version(std::string(Version()));
  out.set_pid(getpid());
  SetTime(std::chrono::steady_clock::now() - core.started, *out.mutable_uptime());
  out.set_socket(SendableText(core.launch.socket.native()));
  out.set_activated_by(core.launch.activated_by);

  const DeviceStatus devices = core.devices.Status();
  for (const std::string& backend : devices.backends) out.add_backends(backend);
  out.set_cpu_kernels(devices.cpu_kernels);
  out.set_threads(devices.threads);
  out.set_kv_budget_bytes(devices.kv_budget_bytes);
  out.set_weights_budget_bytes(devices.weights_budget_bytes);
  if (const auto& engine = devices.neural_engine) {
    v1::NeuralEngineStatus& proto = *out.mutable_neural_engine();
    proto.set_started(engine->started);
    proto.set_chip(engine->chip);
    proto.set_simulated(engine->simulated);
    proto.set_program_budget(engine->program_budget);
  }
  for (const LoadedModel& loaded : ListLoaded(core, caller)) {
    DescribeModel(core, *loaded.model, *out.add_loaded_models());
  }

  out.set_sessions(
      static_cast<int>(core.conversations.sessions().List(caller, /*all_apps=*/true).size()));
  out.set_caller_uid(caller.uid);
  out.set_caller_app(caller.app);
  out.set_caller_is_admin(caller.admin);
  if (caller.admin) {
    DescribeWholeDaemon(core, devices, out);
  } else {
    DescribeOwnPart(core, devices, caller, out);
  }
}

void DescribeRequests(const Core& core, const Caller& caller, v1::ListRequestsResponse& out) {
  constexpr v1::Priority kPriorities[] = {v1::PRIORITY_INTERACTIVE, v1::PRIORITY_NORMAL,
                                          v1::PRIORITY_BACKGROUND};
  for (const RequestInfo& request : core.requests.List(caller)) {
    v1::Request& proto = *out.add_requests();
    proto.set_id(request.id);
    proto.set_method(std::string(request.method));
    proto.set_uid(request.caller.uid);
    proto.set_pid(request.pid);
    proto.set_app(request.caller.app);
    proto.set_model(request.model);
    proto.set_session(request.session);
    if (request.priority) proto.set_priority(kPriorities[static_cast<int>(*request.priority)]);
    SetTime(request.age, *proto.mutable_age());
    if (request.progress) ToProto(*request.progress, *proto.mutable_progress());
    proto.set_prompt_tokens(request.prompt_tokens);
    proto.set_generated_tokens(request.generated_tokens);
  }
}

void DescribeActivity(const Core& core, const Caller& caller, v1::GetActivityResponse& out) {
  const WorkDone work = WorkWithMemory(core);
  SetTime(std::chrono::steady_clock::now() - core.started, *out.mutable_uptime());
  AddRows(work.apps.VisibleTo(caller), *out.mutable_apps());
  AddRows(SumOverUsers(work.models.VisibleTo(caller)), *out.mutable_models());
}

}  // namespace anelmd
