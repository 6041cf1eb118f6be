// anelm-gateway: OpenAI's HTTP API in front of the daemon.

#include <fmt/core.h>
#include <pthread.h>
#include <signal.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <span>
#include <thread>

#include "tools/gateway/connection.h"
#include "tools/gateway/http_server.h"
#include "tools/gateway/log.h"
#include "tools/gateway/settings.h"

namespace anelm_gateway {
namespace {

constexpr int kExitRefused = 2;

// Every thread that starts later inherits the mask, so only sigwait() gets these.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT}) {
    signal(number, SIG_DFL);  // a shell has a background job ignore SIGINT
    sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signal(SIGPIPE, SIG_IGN);
  return signals;
}

// The gateway has nothing to save, and the daemon cancels what a closed socket leaves. So it ends
// without waiting for the server's threads, which idle connections would hold up.
[[noreturn]] void ServeUntilStopped(HttpServer& server, const sigset_t& signals) {
  std::thread([&server] {
    server.Run();
    LogWarning("the listening socket has failed");
    std::_Exit(EXIT_FAILURE);
  }).detach();
  int number = 0;
  sigwait(&signals, &number);
  LogInfo("stopping once the replies in progress have finished");
  std::thread([&server] {
    if (!server.Drain(std::chrono::seconds(anelm_tools::kGatewayGraceSeconds))) {
      LogWarning("some replies were cut short");
    }
    std::_Exit(EXIT_SUCCESS);
  }).detach();
  sigwait(&signals, &number);
  std::_Exit(EXIT_SUCCESS);
}

void Main(std::span<const char* const> words) {
  Settings settings = ReadSettings(words);
  if (!settings.text.empty()) {
    std::fputs(settings.text.c_str(), stdout);
    return;
  }
  StartLog(settings.verbose);
  settings.hosts.push_back(settings.listen.ToString());
  const SitePolicy policy(settings.hosts, settings.origins);
  Keyring keyring(settings.key_file, settings.key_file_named, settings.socket);
  if (settings.check) return;

  AllowManyConnections();
  const sigset_t signals = BlockStopSignals();
  HttpServer server(policy, keyring, settings.heartbeat);
  const anelm_tools::ListenAddress address = server.Listen(settings.listen);
  if (!address.loopback()) LogWarning("other machines can connect, and nothing is encrypted");
  if (keyring.empty()) LogWarning("there are no keys yet; run `anelmctl key add NAME`");
  LogInfo(
      fmt::format("serving {} with the keys in {}", address.BaseUrl(), settings.key_file.string()));
  ServeUntilStopped(server, signals);
}

}  // namespace
}  // namespace anelm_gateway

int main(int argc, char** argv) {
  try {
    anelm_gateway::Main({argv, static_cast<size_t>(argc)});
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "anelm-gateway: %s\n", error.what());
    const auto* ours = dynamic_cast<const anelm::Error*>(&error);
    const bool refused = ours != nullptr && ours->code() == anelm::Code::kInvalidArgument;
    return refused ? anelm_gateway::kExitRefused : EXIT_FAILURE;
  }
}
