#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "daemon/base/files.h"
#include "daemon/base/status.h"

namespace anelmd::worker {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNoDeadline = Clock::time_point::max();

// Whole messages over one end of a socket pair. One thread may send while another receives.
//
// Failures are UNAVAILABLE when the other end has closed, DEADLINE_EXCEEDED, or DATA_LOSS for a
// message that is too long. The channel is of no further use after any of them.
class Channel {
 public:
  struct Message {
    std::string bytes;
    UniqueFd attached;
  };

  Channel(UniqueFd socket, size_t max_incoming_bytes);

  // The other process gets a copy of the descriptor `attached`, unless that is -1.
  absl::Status Send(std::string_view bytes, Clock::time_point deadline, int attached = -1);

  absl::StatusOr<Message> Receive(Clock::time_point deadline);

  // Any thread may call these. The other end reads to the end of the stream, and Shut() also fails
  // the calls on this end.
  void FinishSending();
  void Shut();

  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  absl::Status Await(short event, Clock::time_point deadline) const;
  absl::Status ReceiveExactly(char* to, size_t bytes, Clock::time_point deadline,
                              UniqueFd& attached);

  UniqueFd socket_;
  size_t max_incoming_bytes_;
};

}  // namespace anelmd::worker
