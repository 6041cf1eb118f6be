#pragma once

#include <sys/types.h>

#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/base/status.h"

namespace anelmd {

// The running program's file, with links resolved.
absl::StatusOr<std::filesystem::path> ThisExecutable();

// Two connected stream sockets, which close on exec.
absl::StatusOr<std::pair<UniqueFd, UniqueFd>> SocketPair();

// A program that this one started. Not thread-safe.
class ChildProcess {
 public:
  // The child reads /dev/null, writes both of its outputs to `output`, and gets `descriptors` as
  // 3, 4 and so on, and no others. It has this process's environment, default signal handling,
  // and a process group of its own, so that Ctrl-C in a terminal does not reach it.
  static absl::StatusOr<ChildProcess> Spawn(const std::filesystem::path& program,
                                            std::vector<std::string> arguments, int output,
                                            std::span<const int> descriptors);

  ChildProcess(ChildProcess&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
  ChildProcess& operator=(ChildProcess&&) = delete;
  ~ChildProcess() {
    if (pid_ != 0) End();
  }

  // 0 after End().
  [[nodiscard]] pid_t pid() const { return pid_; }

  // Kills it if it still runs, reaps it, and says how it ended: "exited with status 1", or "died
  // of signal 6 (SIGABRT)". Call it at most once.
  std::string End();

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
};

}  // namespace anelmd
