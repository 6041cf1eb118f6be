#include "tools/bench/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <system_error>

#include "tools/bench/interrupt.h"

extern char** environ;

namespace anelm_bench {
namespace {

// Returns 0 or an errno value.
int Spawn(std::vector<std::string> command, int output, int log, pid_t& pid) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

Child::Child(const std::vector<std::string>& command, bool read_output)
    : program_(command.at(0)), log_(std::tmpfile(), std::fclose) {
  std::array<int, 2> ends{};
  if (!log_ || pipe(ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a log and a pipe");
  }
  const int log = fileno(log_.get());
  for (const int fd : {ends[0], ends[1], log}) fcntl(fd, F_SETFD, FD_CLOEXEC);
  output_.reset(fdopen(ends[0], "r"));
  const int error = Spawn(command, read_output ? ends[1] : log, log, pid_);
  close(ends[1]);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + program_);
}

Child::~Child() {
  kill(-pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void Child::Pause() const { kill(-pid_, SIGSTOP); }

void Child::Resume() const { kill(-pid_, SIGCONT); }

std::string Child::ReadLine() {
  size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    ThrowIfInterrupted();
    pollfd watched{.fd = fileno(output_.get()), .events = POLLIN, .revents = 0};
    if (poll(&watched, 1, /*milliseconds*/ 200) <= 0) continue;
    std::array<char, 4096> block{};
    const ssize_t count = read(watched.fd, block.data(), block.size());
    if (count <= 0) Fail();
    unread_.append(block.data(), count);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

void Child::CheckAlive() {
  // It is not reaped, so that its id stays ours until the destructor.
  siginfo_t info{};
  if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0) Fail();
}

void Child::Fail() const {
  const int log = fileno(log_.get());
  std::string tail(1000, '\0');
  const off_t start = std::max<off_t>(0, lseek(log, 0, SEEK_END) - std::ssize(tail));
  tail.resize(std::max<ssize_t>(0, pread(log, tail.data(), tail.size(), start)));
  tail.erase(tail.find_last_not_of('\n') + 1);
  throw std::runtime_error(
      fmt::format("{} ended too soon{}{}", program_, tail.empty() ? "" : "; it said:\n", tail));
}

}  // namespace anelm_bench
