#include <unistd.h>

#include "anelm/v1/admin.grpc.pb.h"
#include "daemon/base/version.h"
#include "daemon/rpc/call.h"
#include "daemon/rpc/convert.h"
#include "daemon/rpc/describe_model.h"
#include "daemon/rpc/services.h"
#include "daemon/rpc/status_text.h"

namespace anelmd {
namespace {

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
    for (const LoadedModel& loaded : ListLoaded(core_, caller)) {
      DescribeModel(core_, *loaded.model, *out.add_loaded_models());
    }

    out.set_sessions(static_cast<int>(core_.sessions.List(caller, /*all_apps=*/true).size()));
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
