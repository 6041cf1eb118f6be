#pragma once

#include <chrono>
#include <filesystem>
#include <memory>

#include "daemon/chat/conversations.h"
#include "daemon/loader/catalog.h"
#include "daemon/loader/devices.h"
#include "daemon/loader/loader.h"
#include "daemon/rpc/server.h"

namespace anelmd {

// The parts of the daemon that every connection's services share.
struct Core {
  Catalog& catalog;
  Devices& devices;
  Loader& loader;
  Conversations& conversations;
  std::filesystem::path socket;
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
};

// All of anelm.v1. `core` must outlive the server.
ServiceFactory AllServices(const Core& core);

std::unique_ptr<grpc::Service> MakeInferenceService(const Core& core, const Connection& connection);
std::unique_ptr<grpc::Service> MakeSessionService(const Core& core, const Connection& connection);
std::unique_ptr<grpc::Service> MakeModelService(const Core& core, const Connection& connection);
std::unique_ptr<grpc::Service> MakeAdminService(const Core& core, const Connection& connection);

}  // namespace anelmd
