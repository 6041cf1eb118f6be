#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdio>
#include <exception>

#include "daemon/base/version.h"
#include "daemon/config/invocation.h"
#include "daemon/config/logging.h"
#include "daemon/platform/activation.h"
#include "daemon/platform/child_process.h"
#include "daemon/platform/folders.h"
#include "daemon/platform/process.h"
#include "daemon/rpc/services.h"
#include "daemon/store/state_format.h"

namespace anelmd {
namespace {

// Whether an exit would lose something that a client counts on.
bool HoldsLiveState(const Core& core) {
  return core.conversations.sessions().Count().in_memory > 0 || core.loader.Loading() ||
         !core.loader.Loaded().empty();
}

ServerOptions ServerOptionsFor(const Core& core) {
  ServerOptions options{core.settings.limits};
  // Otherwise nothing would start it again.
  if (core.settings.idle_exit && !core.launch.activated_by.empty()) {
    options.idle_exit = IdleExit{*core.settings.idle_exit, [&core] { return HoldsLiveState(core); },
                                 [&core] { core.stop.Request("idle_exit"); }};
  }
  return options;
}

absl::Status Serve(const Invocation& invocation) {
  const Settings& settings = invocation.settings;
  ASSIGN_OR_RETURN(Activation activation, TakeActivation());
  RETURN_IF_ERROR(StartLogging({settings.log_file}));
  RETURN_IF_ERROR(SetLogLevel(settings.log_level));
  RaiseOpenFileLimit();
  const std::shared_ptr<StopSwitch> stop = StopSwitch::ForSignals();

  ASSIGN_OR_RETURN(auto socket, activation.socket.valid()
                                    ? ListeningSocket::Adopt(std::move(activation.socket))
                                    : ListeningSocket::Open(settings.socket, settings.socket_mode));
  ASSIGN_OR_RETURN(const UniqueFd state_lock, LockStateFolder(settings.state_dir));
  RETURN_IF_ERROR(ClaimStateFolder(settings.state_dir));
  const Launch launch{socket->path(), ThisExecutable().value_or(""), invocation.config_file,
                      activation.manager};
  ASSIGN_OR_RETURN(const auto devices, OpenDevices(settings, Environment::OfThisProcess()));
  Catalog catalog(settings);
  Loader loader(settings, catalog, *devices);
  ASSIGN_OR_RETURN(const auto conversations, Conversations::Open(settings, catalog, loader));
  RequestRegistry requests;
  const Core core{catalog, *devices, loader, *conversations, requests, *stop, settings, launch};
  ASSIGN_OR_RETURN(const auto server,
                   Server::Start(std::move(socket), ServerOptionsFor(core), AllServices(core)));

  const DeviceStatus status = devices->Status();
  if (!invocation.config_file.empty()) spdlog::info("read {}", invocation.config_file.string());
  spdlog::info("anelmd {} serves {} with {} threads, {} kernels and a KV budget of {}", Version(),
               launch.socket.string(), status.threads, status.cpu_kernels,
               FormatBytes(status.kv_budget_bytes));
  spdlog::info("stopping on {}", stop->Wait());
  server->Drain(settings.stop_grace, stop->hurry());
  server->Stop();
  return absl::OkStatus();
}

int Fail(int exit_code, std::string_view message) {
  std::fprintf(stderr, "anelmd: %.*s\n", static_cast<int>(message.size()), message.data());
  return exit_code;
}

int Main(int argc, char** argv) {
  BlockStopSignals();
  const auto invocation = ParseInvocation(argc, argv, Environment::OfThisProcess());
  if (!invocation.ok()) return Fail(2, MessageOf(invocation.status()));
  if (!invocation->text.empty()) {
    fmt::print("{}", invocation->text);
    return 0;
  }
  const absl::Status status = Serve(*invocation);
  return status.ok() ? 0 : Fail(1, MessageOf(status));
}

}  // namespace
}  // namespace anelmd

int main(int argc, char** argv) {
  try {
    return anelmd::Main(argc, argv);
  } catch (const std::exception& error) {
    return anelmd::Fail(1, error.what());
  }
}
