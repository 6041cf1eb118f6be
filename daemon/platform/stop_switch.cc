#include "daemon/platform/stop_switch.h"

#include <unistd.h>

#include <thread>
#include <utility>

#include "daemon/platform/host.h"
#include "daemon/platform/process.h"

namespace anelmd {

std::shared_ptr<StopSwitch> StopSwitch::ForSignals() {
  auto stop = std::make_shared<StopSwitch>();
  // Never joined, so that a signal still works if the daemon hangs as it ends.
  std::thread([stop] {
    NameThisThread("anelm-signals");
    stop->Request(std::string(WaitForStopSignal()));
    WaitForStopSignal();
    UnblockStopSignals();
    stop->hurry_.Cancel();
    while (true) pause();
  }).detach();
  return stop;
}

void StopSwitch::Request(std::string cause) {
  const std::lock_guard lock(mutex_);
  if (!cause_) cause_ = std::move(cause);
  requested_.notify_all();
}

std::string StopSwitch::Wait() {
  std::unique_lock lock(mutex_);
  requested_.wait(lock, [this] { return cause_.has_value(); });
  return *cause_;
}

}  // namespace anelmd
