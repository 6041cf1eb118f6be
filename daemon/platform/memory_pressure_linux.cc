#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "daemon/base/files.h"
#include "daemon/platform/memory_pressure.h"
#include "daemon/platform/stall_meter.h"
#include "daemon/platform/thread.h"

namespace anelmd {
namespace {

// The whole machine's, not our cgroup's: an idle daemon never stalls, however others do.
constexpr const char* kPressureFile = "/proc/pressure/memory";

absl::StatusOr<UniqueFd> OpenTrigger(std::string_view tasks, int64_t stall) {
  // Without privilege the window must be a multiple of two seconds.
  const std::string trigger = fmt::format("{} {} 2000000", tasks, stall);
  UniqueFd fd(open(kPressureFile, O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (fd.valid() && write(fd.get(), trigger.c_str(), trigger.size() + 1) >= 0) return fd;
  return Error(Reason::kIoFailed, "cannot watch {}: {}", kPressureFile, ErrnoText(errno));
}

class StallWatch final : public PressureWatch {
 public:
  explicit StallWatch(PressureHandler handler) : handler_(std::move(handler)) {}
  ~StallWatch() override { eventfd_write(stop_.get(), 1); }

  absl::Status Start() {
    ASSIGN_OR_RETURN(warning_, OpenTrigger("some", StallMeter::kWarningStall));
    ASSIGN_OR_RETURN(critical_, OpenTrigger("full", StallMeter::kCriticalStall));
    Measure();
    stop_.Reset(eventfd(0, EFD_CLOEXEC));
    if (!stop_.valid()) return FileError("watch", kPressureFile, errno);
    ASSIGN_OR_RETURN(thread_, Thread::Start("anelm-pressure", [this] { Loop(); }));
    return absl::OkStatus();
  }

 private:
  std::optional<MemoryPressure> Measure() {
    std::array<char, 256> text{};
    const ssize_t size = pread(warning_.get(), text.data(), text.size(), 0);
    return meter_.Read({text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))});
  }

  void Loop() {
    while (true) {
      std::array<pollfd, 3> events = {
          {{stop_.get(), POLLIN, 0}, {warning_.get(), POLLPRI, 0}, {critical_.get(), POLLPRI, 0}}};
      if (poll(events.data(), events.size(), -1) < 0) {
        if (errno == EINTR || errno == ENOMEM) continue;
        return;
      }
      const auto& [stop, warning, critical] = events;
      if (stop.revents != 0 || ((warning.revents | critical.revents) & ~POLLPRI) != 0) return;
      const std::optional<MemoryPressure> measured = Measure();
      if (measured) handler_(critical.revents != 0 ? *measured : MemoryPressure::kWarning);
    }
  }

  const PressureHandler handler_;
  StallMeter meter_;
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
