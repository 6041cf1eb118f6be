#include <sys/event.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "daemon/platform/socket_watcher.h"

namespace anelmd {
namespace {

// kqueue has no filter for hang-ups alone, so Wait() drops the input events that lack this tag.
char wants_input = 0;

absl::Status WatchError() {
  return Error(Reason::kIoFailed, "cannot watch sockets: {}; raise the limit on open files",
               ErrnoText(errno));
}

bool Change(int queue, int identity, int filter, int flags, int notes = 0, void* tag = nullptr) {
  struct kevent change = {};
  EV_SET(&change, identity, filter, flags, notes, 0, tag);
  return kevent(queue, &change, 1, nullptr, 0, nullptr) == 0;
}

}  // namespace

absl::StatusOr<SocketWatcher> SocketWatcher::Create() {
  UniqueFd queue(kqueue());
  if (!queue.valid() || !Change(queue.get(), 0, EVFILT_USER, EV_ADD | EV_CLEAR)) {
    return WatchError();
  }
  return SocketWatcher(std::move(queue), UniqueFd());
}

absl::Status SocketWatcher::Watch(int socket, Interest interest) {
  void* tag = interest == Interest::kInputOrHangUp ? &wants_input : nullptr;
  if (!Change(queue_.get(), socket, EVFILT_READ, EV_ADD | EV_CLEAR, 0, tag)) return WatchError();
  return absl::OkStatus();
}

void SocketWatcher::Forget(int socket) { Change(queue_.get(), socket, EVFILT_READ, EV_DELETE); }

std::vector<SocketWatcher::Event> SocketWatcher::Wait(
    std::optional<std::chrono::milliseconds> timeout) {
  const int64_t milliseconds = timeout ? std::clamp<int64_t>(timeout->count(), 0, INT32_MAX) : 0;
  const timespec span = {.tv_sec = milliseconds / 1000, .tv_nsec = milliseconds % 1000 * 1000000};
  std::array<struct kevent, 64> ready = {};
  const int count =
      kevent(queue_.get(), nullptr, 0, ready.data(), ready.size(), timeout ? &span : nullptr);
  std::vector<Event> events;
  for (int i = 0; i < count; ++i) {
    if (ready[i].filter != EVFILT_READ) continue;
    const bool hung_up = (ready[i].flags & (EV_EOF | EV_ERROR)) != 0;
    if (hung_up || ready[i].udata == &wants_input) {
      events.push_back({static_cast<int>(ready[i].ident), hung_up});
    }
  }
  return events;
}

void SocketWatcher::Wake() { Change(queue_.get(), 0, EVFILT_USER, 0, NOTE_TRIGGER); }

}  // namespace anelmd
