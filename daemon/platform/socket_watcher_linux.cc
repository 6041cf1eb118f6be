#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "daemon/platform/socket_watcher.h"

namespace anelmd {
namespace {

absl::Status WatchError() {
  return Error(Reason::kIoFailed, "cannot watch sockets: {}; raise the limit on open files",
               ErrnoText(errno));
}

}  // namespace

absl::StatusOr<SocketWatcher> SocketWatcher::Create() {
  UniqueFd queue(epoll_create1(EPOLL_CLOEXEC));
  UniqueFd wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!queue.valid() || !wake.valid()) return WatchError();
  SocketWatcher watcher(std::move(queue), std::move(wake));
  RETURN_IF_ERROR(watcher.Watch(watcher.wake_.get(), Interest::kInputOrHangUp));
  return watcher;
}

absl::Status SocketWatcher::Watch(int socket, Interest interest) {
  epoll_event event = {.events = EPOLLET | EPOLLRDHUP, .data = {.fd = socket}};
  if (interest == Interest::kInputOrHangUp) event.events |= EPOLLIN;
  if (epoll_ctl(queue_.get(), EPOLL_CTL_ADD, socket, &event) == 0 ||
      (errno == EEXIST && epoll_ctl(queue_.get(), EPOLL_CTL_MOD, socket, &event) == 0)) {
    return absl::OkStatus();
  }
  return WatchError();
}

void SocketWatcher::Forget(int socket) { epoll_ctl(queue_.get(), EPOLL_CTL_DEL, socket, nullptr); }

std::vector<SocketWatcher::Event> SocketWatcher::Wait(
    std::optional<std::chrono::milliseconds> timeout) {
  const int milliseconds = timeout ? std::clamp<int64_t>(timeout->count(), 0, INT32_MAX) : -1;
  std::array<epoll_event, 64> ready = {};
  const int count = epoll_wait(queue_.get(), ready.data(), ready.size(), milliseconds);
  std::vector<Event> events;
  for (int i = 0; i < count; ++i) {
    const int socket = ready[i].data.fd;
    if (socket == wake_.get()) {
      eventfd_t wakes = 0;
      eventfd_read(socket, &wakes);
    } else {
      events.push_back({socket, (ready[i].events & (EPOLLHUP | EPOLLRDHUP | EPOLLERR)) != 0});
    }
  }
  return events;
}

void SocketWatcher::Wake() { eventfd_write(wake_.get(), 1); }

}  // namespace anelmd
