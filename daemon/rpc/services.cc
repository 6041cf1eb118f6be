#include "daemon/rpc/services.h"

#include <grpcpp/impl/service_type.h>

namespace anelmd {

ServiceFactory AllServices(const Core& core) {
  return [&core](const Connection& connection) {
    std::vector<std::unique_ptr<grpc::Service>> services;
    for (const auto make :
         {MakeInferenceService, MakeSessionService, MakeModelService, MakeAdminService}) {
      services.push_back(make(core, connection));
    }
    return services;
  };
}

}  // namespace anelmd
