#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "daemon/base/files.h"
#include "daemon/platform/memory_pressure.h"
#include "daemon/platform/thread.h"

namespace anelmd {
namespace {

// The whole machine's, not our cgroup's: an idle daemon never stalls, however others do.
constexpr const char* kPressureFile = "/proc/pressure/memory";

// Microseconds for which some task, or every task, waited for memory within a window. Without
// privilege the window must be a multiple of two seconds.
constexpr const char* kWarningTrigger = "some 300000 2000000";
constexpr const char* kCriticalTrigger = "full 800000 2000000";

absl::StatusOr<UniqueFd> OpenTrigger(const char* trigger) {
  UniqueFd fd(open(kPressureFile, O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (fd.valid() && write(fd.get(), trigger, std::strlen(trigger) + 1) >= 0) return fd;
  return Error(Reason::kIoFailed, "cannot watch {}: {}", kPressureFile, ErrnoText(errno));
}

class StallWatch final : public PressureWatch {
 public:
  explicit StallWatch(PressureHandler handler) : handler_(std::move(handler)) {}
  ~StallWatch() override { eventfd_write(stop_.get(), 1); }

  absl::Status Start() {
    ASSIGN_OR_RETURN(warning_, OpenTrigger(kWarningTrigger));
    ASSIGN_OR_RETURN(critical_, OpenTrigger(kCriticalTrigger));
    stop_.Reset(eventfd(0, EFD_CLOEXEC));
    if (!stop_.valid()) return FileError("watch", kPressureFile, errno);
    ASSIGN_OR_RETURN(thread_, Thread::Start("anelm-pressure", [this] { Loop(); }));
    return absl::OkStatus();
  }

 private:
  void Loop() const {
    while (true) {
      std::array<pollfd, 3> events = {
          {{stop_.get(), POLLIN, 0}, {warning_.get(), POLLPRI, 0}, {critical_.get(), POLLPRI, 0}}};
      if (poll(events.data(), events.size(), -1) < 0) {
        if (errno == EINTR || errno == ENOMEM) continue;
        return;
      }
      const auto& [stop, warning, critical] = events;
      if (stop.revents != 0 || ((warning.revents | critical.revents) & ~POLLPRI) != 0) return;
      handler_(critical.revents != 0 ? MemoryPressure::kCritical : MemoryPressure::kWarning);
    }
  }

  const PressureHandler handler_;
  UniqueFd warning_, critical_, stop_;
  Thread thread_;  // last, so that it is joined before the rest goes
};

}  // namespace

absl::StatusOr<std::unique_ptr<PressureWatch>> WatchMemoryPressure(PressureHandler handler) {
  auto watch = std::make_unique<StallWatch>(std::move(handler));
  RETURN_IF_ERROR(watch->Start());
  return watch;
}

}  // namespace anelmd
