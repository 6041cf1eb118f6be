#include <algorithm>
#include <thread>

#include "tools/anelmctl/activity.h"
#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/screen.h"

namespace anelmctl {
namespace {

// Takes readings, each with its rates since the one before.
class Meter {
 public:
  explicit Meter(const anelm::Client& client) : client_(client) {}

  Reading Read() {
    const anelm::CallOptions call{.timeout = std::chrono::seconds(30)};
    const anelm::ActivityReport now = client_.GetActivity(call);
    const anelm::DaemonStatus status = client_.GetStatus(call);
    // A daemon that has restarted counts from zero.
    if (before_ && (status.pid != pid_ || now.uptime < before_->uptime)) before_.reset();
    Reading reading = Compare(before_, now, status);
    before_ = now;
    pid_ = status.pid;
    return reading;
  }

 private:
  const anelm::Client& client_;
  std::optional<anelm::ActivityReport> before_;
  int32_t pid_ = 0;
};

void ShowLive(Meter& meter, std::chrono::milliseconds interval) {
  Reading reading = meter.Read();  // first, so that a failure does not flash the screen
  for (Screen screen;; reading = meter.Read()) {
    screen.Draw(FormatReading(reading, std::max(0, Screen::lines() - 2)) +
                "\nREAD/S and WRITE/S are prompt and reply tokens a second. q leaves.");
    if (!screen.Pause(interval)) return;
  }
}

}  // namespace

int Top(const Arguments& arguments, const anelm::Client& client, Console& console) {
  Meter meter(client);
  if (!console.json() && !arguments.count && Screen::Available()) {
    ShowLive(meter, arguments.interval);
    return 0;
  }
  meter.Read();
  const int32_t count = arguments.count.value_or(1);
  for (int64_t printed = 0; count == 0 || printed < count; ++printed) {
    std::this_thread::sleep_for(arguments.interval);
    const Reading reading = meter.Read();
    console.Print(console.json() ? ToJson(reading).Dump() + '\n'
                                 : (printed > 0 ? "\n" : "") + FormatReading(reading));
  }
  return 0;
}

}  // namespace anelmctl
