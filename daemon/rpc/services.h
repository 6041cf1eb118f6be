#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

#include "daemon/chat/conversations.h"
#include "daemon/loader/catalog.h"
#include "daemon/loader/devices.h"
#include "daemon/loader/loader.h"
#include "daemon/platform/stop_switch.h"
#include "daemon/rpc/request_registry.h"
#include "daemon/rpc/server.h"

namespace anelmd {

// How the daemon was started.
struct Launch {
  std::filesystem::path socket, executable, config_file;
  std::string activated_by;
};

// The parts of the daemon that every connection's services share.
struct Core {
  Catalog& catalog;
  Devices& devices;
  Loader& loader;
  Conversations& conversations;
  RequestRegistry& requests;
  StopSwitch& stop;
  const Settings& settings;
  Launch launch;
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
};

// All of anelm.v1. `core` must outlive the server.
ServiceFactory AllServices(const Core& core);

std::unique_ptr<grpc::Service> MakeInferenceService(const Core& core, const Connection& connection);
std::unique_ptr<grpc::Service> MakeSessionService(const Core& core, const Connection& connection);
std::unique_ptr<grpc::Service> MakeModelService(const Core& core, const Connection& connection);
std::unique_ptr<grpc::Service> MakeAdminService(const Core& core, const Connection& connection);

}  // namespace anelmd
