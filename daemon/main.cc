#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdio>
#include <exception>

#include "daemon/base/version.h"
#include "daemon/config/invocation.h"
#include "daemon/platform/process.h"
#include "daemon/rpc/services.h"

namespace anelmd {
namespace {

absl::Status Serve(const Invocation& invocation) {
  const Settings& settings = invocation.settings;
  spdlog::set_default_logger(spdlog::stderr_color_mt("anelmd"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  spdlog::set_level(spdlog::level::from_str(settings.log_level));
  RaiseOpenFileLimit();

  ASSIGN_OR_RETURN(auto socket, ListeningSocket::Open(settings.socket, settings.socket_mode));
  ASSIGN_OR_RETURN(const auto devices, OpenDevices(settings, Environment::OfThisProcess()));
  Catalog catalog(settings);
  Loader loader(settings, catalog, *devices);
  ASSIGN_OR_RETURN(const auto conversations, Conversations::Open(settings, catalog, loader));
  const Core core{catalog, *devices, loader, *conversations, settings.socket};
  ASSIGN_OR_RETURN(const auto server,
                   Server::Start(std::move(socket), {settings.limits}, AllServices(core)));

  const DeviceStatus status = devices->Status();
  if (!invocation.config_file.empty()) spdlog::info("read {}", invocation.config_file.string());
  spdlog::info("anelmd {} serves {} with {} threads, {} kernels and a KV budget of {}", Version(),
               settings.socket.string(), status.threads, status.cpu_kernels,
               FormatBytes(status.kv_budget_bytes));
  spdlog::info("stopping on {}", WaitForStopSignal());
  UnblockStopSignals();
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
