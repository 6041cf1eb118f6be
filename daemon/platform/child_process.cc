#include "daemon/platform/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#ifdef __APPLE__
#include <crt_externs.h>
#include <mach-o/dyld.h>
#endif

namespace anelmd {
namespace {

std::string_view SignalNote(int signal) {
  switch (signal) {
    case SIGABRT:
      return " (SIGABRT)";
    case SIGBUS:
      return " (SIGBUS)";
    case SIGKILL:
      return " (SIGKILL)";
    case SIGSEGV:
      return " (SIGSEGV)";
    case SIGTERM:
      return " (SIGTERM)";
    default:
      return "";
  }
}

// Returns an errno value. `sources` become descriptors 1 and up, and all lie above those.
int SpawnWith(char* const* argv, const std::vector<UniqueFd>& sources, pid_t& pid) {
  posix_spawn_file_actions_t actions;
  int error = posix_spawn_file_actions_init(&actions);
  if (error != 0) return error;
  posix_spawnattr_t attributes;
  error = posix_spawnattr_init(&attributes);
  if (error != 0) {
    posix_spawn_file_actions_destroy(&actions);
    return error;
  }
  const auto note = [&error](int result) { error = error != 0 ? error : result; };

  note(posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0));
  int target = STDOUT_FILENO;
  for (const UniqueFd& source : sources) {
    note(posix_spawn_file_actions_adddup2(&actions, source.get(), target++));
  }
  int flags = POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
#ifdef __APPLE__
  flags |= POSIX_SPAWN_CLOEXEC_DEFAULT;
  char** const variables = *_NSGetEnviron();
#else
  note(posix_spawn_file_actions_addclosefrom_np(&actions, target));
  char** const variables = environ;
#endif
  sigset_t signals;
  sigemptyset(&signals);
  note(posix_spawnattr_setsigmask(&attributes, &signals));
  sigfillset(&signals);
  note(posix_spawnattr_setsigdefault(&attributes, &signals));
  note(posix_spawnattr_setpgroup(&attributes, 0));
  note(posix_spawnattr_setflags(&attributes, static_cast<short>(flags)));

  if (error == 0) error = posix_spawn(&pid, argv[0], &actions, &attributes, argv, variables);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

absl::StatusOr<std::filesystem::path> ThisExecutable() {
#ifdef __APPLE__
  uint32_t size = 0;
  _NSGetExecutablePath(nullptr, &size);
  std::string text(size, '\0');
  _NSGetExecutablePath(text.data(), &size);
  const std::filesystem::path link = text.c_str();
#else
  const std::filesystem::path link = "/proc/self/exe";
#endif
  std::error_code error;
  std::filesystem::path path = std::filesystem::canonical(link, error);
  if (error) return FileError("find this program through", link, error.value());
  return path;
}

absl::StatusOr<std::pair<UniqueFd, UniqueFd>> SocketPair() {
#ifdef __APPLE__
  constexpr int kType = SOCK_STREAM;
#else
  constexpr int kType = SOCK_STREAM | SOCK_CLOEXEC;
#endif
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, kType, 0, ends.data()) != 0) {
    return Error(Reason::kIoFailed, "cannot make a socket pair: {}; raise the limit on open files",
                 ErrnoText(errno));
  }
#ifdef __APPLE__
  constexpr int kBufferBytes = 256 * 1024;  // as on Linux; macOS would give 8 KiB
  for (const int end : ends) {
    fcntl(end, F_SETFD, FD_CLOEXEC);
    setsockopt(end, SOL_SOCKET, SO_SNDBUF, &kBufferBytes, sizeof(kBufferBytes));
    setsockopt(end, SOL_SOCKET, SO_RCVBUF, &kBufferBytes, sizeof(kBufferBytes));
  }
#endif
  return std::pair(UniqueFd(ends[0]), UniqueFd(ends[1]));
}

absl::StatusOr<ChildProcess> ChildProcess::Spawn(const std::filesystem::path& program,
                                                 std::vector<std::string> arguments, int output,
                                                 std::span<const int> descriptors) {
  std::vector<int> wanted = {output, output};
  wanted.insert(wanted.end(), descriptors.begin(), descriptors.end());
  // Copies above every target, so that placing one cannot overwrite another.
  std::vector<UniqueFd> sources;
  for (const int fd : wanted) {
    sources.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, static_cast<int>(wanted.size()) + 1));
    if (!sources.back().valid()) return FileError("start", program, errno);
  }

  std::string name = program.string();
  std::vector<char*> argv = {name.data()};
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  pid_t pid = 0;
  if (const int error = SpawnWith(argv.data(), sources, pid); error != 0) {
    return FileError("start", program, error);
  }
  return ChildProcess(pid);
}

std::string ChildProcess::End() {
  const pid_t pid = std::exchange(pid_, 0);
  ANELM_CHECK(pid > 0);
  int status = 0;
  // If SIGCHLD is ignored, the system reaps the child, and its id may then be another process's.
  pid_t reaped = waitpid(pid, &status, WNOHANG);
  if (reaped == 0) {
    kill(pid, SIGKILL);
    do {
      reaped = waitpid(pid, &status, 0);
    } while (reaped < 0 && errno == EINTR);
  }
  if (reaped != pid) return "ended";
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("died of signal {}{}", WTERMSIG(status), SignalNote(WTERMSIG(status)));
}

}  // namespace anelmd
