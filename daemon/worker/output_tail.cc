#include "daemon/worker/output_tail.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace anelmd::worker {
namespace {

constexpr size_t kKeptBytes = 1000;

// More than a socket holds, and yet an end to a process that prints without one.
constexpr int kMaxReads = 64;

}  // namespace

OutputTail::OutputTail(UniqueFd source) : source_(std::move(source)) {
  fcntl(fd(), F_SETFL, O_NONBLOCK);
}

bool OutputTail::Drain() {
  const std::lock_guard lock(mutex_);
  std::array<char, 16384> chunk = {};
  for (int i = 0; i < kMaxReads; ++i) {
    const ssize_t count = read(fd(), chunk.data(), chunk.size());
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
    text_.append(chunk.data(), count);
    if (text_.size() > kKeptBytes) text_.erase(0, text_.size() - kKeptBytes);
  }
  return true;
}

void OutputTail::Clear() {
  Drain();
  const std::lock_guard lock(mutex_);
  text_.clear();
}

std::string OutputTail::Quote() {
  Drain();
  const std::lock_guard lock(mutex_);
  std::string line;
  for (const unsigned char c : text_) {
    if (c > ' ') {
      line += c < 0x7F ? static_cast<char>(c) : '?';
    } else if (!line.empty() && line.back() != ' ') {
      line += ' ';
    }
  }
  if (line.ends_with(' ')) line.pop_back();
  return line.empty() ? line : "; it printed: " + line;
}

}  // namespace anelmd::worker
