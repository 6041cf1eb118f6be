#include "tools/bench/interrupt.h"

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace anelm_bench {
namespace {

std::atomic<bool> interrupted = false;

void OnSignal(int signal) {
  interrupted = true;
  std::signal(signal, SIG_DFL);
}

}  // namespace

void CatchInterrupts() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    if (std::signal(signal, OnSignal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

bool IsInterrupted() { return interrupted; }

void ThrowIfInterrupted() {
  if (interrupted) throw Interrupted();
}

}  // namespace anelm_bench
