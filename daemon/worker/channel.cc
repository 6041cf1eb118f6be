#include "daemon/worker/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace anelmd::worker {
namespace {

struct alignas(cmsghdr) Ancillary {
  std::array<char, 64> bytes = {};
};

absl::Status Closed() { return absl::UnavailableError("the other process has gone"); }

bool ShouldRetry(int error) { return error == EAGAIN || error == EINTR; }

void Attach(int fd, Ancillary& ancillary, msghdr& message) {
  message.msg_control = ancillary.bytes.data();
  message.msg_controllen = CMSG_SPACE(sizeof(fd));
  cmsghdr* const header = CMSG_FIRSTHDR(&message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof(fd));
  std::memcpy(CMSG_DATA(header), &fd, sizeof(fd));
}

// Keeps the last descriptor, and closes any others.
void Detach(msghdr& message, UniqueFd& attached) {
  cmsghdr* const header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) {
    return;
  }
  const size_t end = std::min<size_t>(header->cmsg_len, message.msg_controllen);
  for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= end; at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(header) + at, sizeof(fd));
    attached.Reset(fd);
  }
}

}  // namespace

Channel::Channel(UniqueFd socket, size_t max_incoming_bytes)
    : socket_(std::move(socket)), max_incoming_bytes_(max_incoming_bytes) {
  fcntl(fd(), F_SETFL, O_NONBLOCK);
  fcntl(fd(), F_SETFD, FD_CLOEXEC);
}

absl::Status Channel::Send(std::string_view bytes, Clock::time_point deadline, int attached) {
  const uint64_t length = bytes.size();
  std::string frame(reinterpret_cast<const char*>(&length), sizeof(length));
  frame += bytes;
  for (size_t done = 0; done < frame.size();) {
    iovec part = {.iov_base = frame.data() + done, .iov_len = frame.size() - done};
    msghdr message = {};
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    Ancillary ancillary;
    if (done == 0 && attached >= 0) Attach(attached, ancillary, message);
    const ssize_t sent = sendmsg(fd(), &message, MSG_NOSIGNAL);
    if (sent >= 0) {
      done += sent;
    } else if (ShouldRetry(errno)) {
      RETURN_IF_ERROR(Await(POLLOUT, deadline));
    } else {
      return Closed();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Channel::Message> Channel::Receive(Clock::time_point deadline) {
  Message message;
  uint64_t length = 0;
  RETURN_IF_ERROR(
      ReceiveExactly(reinterpret_cast<char*>(&length), sizeof(length), deadline, message.attached));
  if (length > max_incoming_bytes_) return absl::DataLossError("a message is too long");
  message.bytes.resize(length);
  RETURN_IF_ERROR(ReceiveExactly(message.bytes.data(), length, deadline, message.attached));
  return message;
}

void Channel::FinishSending() { shutdown(fd(), SHUT_WR); }

void Channel::Shut() {
  // One call for each direction: macOS refuses both at once if one is already shut.
  shutdown(fd(), SHUT_RD);
  shutdown(fd(), SHUT_WR);
}

absl::Status Channel::Await(short event, Clock::time_point deadline) const {
  while (true) {
    const int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd entry = {.fd = fd(), .events = event, .revents = 0};
    const int ready = poll(&entry, 1, static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX)));
    if (ready > 0) return absl::OkStatus();
    if (ready < 0 && !ShouldRetry(errno)) return Closed();
    if (left <= 0) return absl::DeadlineExceededError("the other process is silent");
  }
}

absl::Status Channel::ReceiveExactly(char* to, size_t bytes, Clock::time_point deadline,
                                     UniqueFd& attached) {
  for (size_t done = 0; done < bytes;) {
    iovec part = {.iov_base = to + done, .iov_len = bytes - done};
    Ancillary ancillary;
    msghdr message = {};
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = ancillary.bytes.data();
    message.msg_controllen = ancillary.bytes.size();
    const ssize_t received = recvmsg(fd(), &message, 0);
    if (received > 0) {
      Detach(message, attached);
      done += received;
    } else if (received < 0 && ShouldRetry(errno)) {
      RETURN_IF_ERROR(Await(POLLIN, deadline));
    } else {
      return Closed();
    }
  }
  return absl::OkStatus();
}

}  // namespace anelmd::worker
