#include "tools/anelmctl/signals.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "tools/anelmctl/failure.h"

namespace anelmctl {
namespace {

struct Current {
  std::mutex mutex;
  std::function<void(int)> action = ExitFor;
};

// Never destroyed, since the watching thread outlives main().
Current& TheCurrent() {
  static auto* const current = new Current;
  return *current;
}

}  // namespace

void WatchSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // nohup leaves SIGHUP ignored, and means it.
    if (std::signal(signal, SIG_DFL) == SIG_IGN && signal == SIGHUP) {
      std::signal(signal, SIG_IGN);
    } else {
      sigaddset(&watched, signal);
    }
  }
  pthread_sigmask(SIG_BLOCK, &watched, nullptr);
  std::thread([watched] {
    for (int signal = 0;;) {
      if (sigwait(&watched, &signal) != 0) continue;
      const std::lock_guard lock(TheCurrent().mutex);
      TheCurrent().action(signal);
    }
  }).detach();
}

void ExitFor(int signal) {
  if (signal != SIGINT) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    std::signal(signal, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
    std::raise(signal);
  }
  _exit(kExitInterrupted);
}

SignalHandler::SignalHandler(std::function<void(int)> action) {
  const std::lock_guard lock(TheCurrent().mutex);
  previous_ = std::exchange(TheCurrent().action, std::move(action));
}

SignalHandler::~SignalHandler() {
  const std::lock_guard lock(TheCurrent().mutex);
  TheCurrent().action = std::move(previous_);
}

}  // namespace anelmctl
