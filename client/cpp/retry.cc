#include "client/cpp/retry.h"

#include <algorithm>
#include <future>
#include <utility>

#include "client/cpp/cancel.h"

namespace anelm::internal {
namespace {

using std::chrono::milliseconds;
using std::chrono::system_clock;

// A longer span, such as milliseconds::max(), would overflow the clock.
constexpr milliseconds kLongestSpan = std::chrono::hours(24 * 365);
constexpr milliseconds kLongestPause(200);
// The daemon may see the next call on a session before the hang-up of the last.
constexpr milliseconds kHangUpLag(1000);
// A request that kills the daemon must not go on killing its successors.
constexpr int kMaxLostConnections = 2;

milliseconds Bounded(milliseconds span) { return std::clamp(span, milliseconds(0), kLongestSpan); }

}  // namespace

Retry::Retry(milliseconds patience, std::optional<milliseconds> timeout,
             std::optional<CancelToken> cancel)
    : patience_(Bounded(patience)),
      timeout_(timeout),
      cancel_(std::move(cancel)),
      deadline_(timeout ? system_clock::now() + Bounded(*timeout)
                        : system_clock::time_point::max()) {}

void Retry::Recover(const Error& error, bool repeatable, const History& history) {
  const Reason reason = error.reason();
  if (reason == Reason::kConnectionLost || reason == Reason::kShuttingDown) {
    if (reason == Reason::kConnectionLost) ++lost_connections_;
    if (!repeatable || lost_connections_ > kMaxLostConnections) throw error;
    if (!loss_) {
      loss_ = error;
      lost_at_ = Clock::now();
    }
  } else if (reason != Reason::kNoDaemon && reason != Reason::kSessionBusy) {
    throw error;
  }
  if (loss_) {
    // What keeps a session busy may be this very call's last try.
    WaitOrThrow(lost_at_, patience_, *loss_);
  } else if (reason == Reason::kSessionBusy) {
    WaitOrThrow(history.hung_up_at, std::min(patience_, kHangUpLag), error);
  } else {
    WaitOrThrow(history.absent_since, patience_, error);
  }
}

void Retry::WaitOrThrow(std::optional<Clock::time_point> since, milliseconds span,
                        const Error& error) {
  if (!since || Clock::now() >= *since + span || system_clock::now() + pause_ >= deadline_) {
    throw error;
  }
  Pause();
}

void Retry::Pause() {
  std::promise<void> cancelled;
  const std::future<void> wake = cancelled.get_future();
  std::optional<CancelState::Subscription> subscription;
  if (cancel_) subscription.emplace(*cancel_, [&] { cancelled.set_value(); });
  if (wake.wait_for(pause_) == std::future_status::ready) throw Cancelled();
  pause_ = std::min(2 * pause_, kLongestPause);
}

}  // namespace anelm::internal
