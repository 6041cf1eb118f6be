#include "tools/anelmctl/service/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include "tools/anelmctl/completion.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/service/text.h"
#include "tools/anelmctl/signals.h"

extern "C" char** environ;

namespace anelmctl::service {
namespace {

constexpr int kCannotStart = 127;

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Runs between fork and exec, so it must not allocate or lock.
[[noreturn]] void Become(char* const* words, char* const* variables,
                         const std::optional<Account>& account, int output, int errors) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  dup2(output, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
  if (!account || (setgroups(1, &account->gid) == 0 && setgid(account->gid) == 0 &&
                   setuid(account->uid) == 0)) {
    execve(words[0], words, variables);
  }
  _exit(kCannotStart);
}

// Ends the program if it has not been waited for.
class Child {
 public:
  Child(const Process& process, bool capture_errors) {
    std::vector<std::string> words = process.words;
    std::vector<std::string> variables;
    variables.reserve(process.variables.size());
    for (const auto& [name, value] : process.variables) {
      variables.push_back(fmt::format("{}={}", name, value));
    }
    const std::vector<char*> argv = Pointers(words);
    const std::vector<char*> envp = Pointers(variables);

    std::array<int, 2> ends = {-1, -1};
    if (pipe(ends.data()) == 0) {
      for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
      pid_ = fork();
    }
    const int errors = capture_errors ? ends[1] : STDERR_FILENO;
    if (pid_ == 0) Become(argv.data(), envp.data(), process.account, ends[1], errors);
    const int error = errno;
    close(ends[1]);
    output_ = ends[0];
    if (pid_ < 0) {
      close(output_);
      throw IoFailure(fmt::format("cannot run {}: {}; close some programs and try again", words[0],
                                  std::generic_category().message(error)));
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    close(output_);
    if (pid_ < 0) return;
    Terminate();
    Wait();
  }

  // Appends some output. False at its end.
  bool Read(std::string& text) const {
    std::array<char, 4096> buffer = {};
    const ssize_t count = read(output_, buffer.data(), buffer.size());
    if (count > 0) text.append(buffer.data(), count);
    return count > 0 || (count < 0 && errno == EINTR);
  }

  void Terminate() const { kill(pid_, SIGTERM); }

  int Wait() {
    const pid_t pid = std::exchange(pid_, -1);
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }

 private:
  pid_t pid_ = -1;
  int output_ = -1;
};

}  // namespace

Variables OwnVariables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos || equals + 1 == text.size()) continue;
    variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

std::string ValueOf(const Variables& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

Exit Run(const Process& process) {
  Child child(process, /*capture_errors=*/true);
  Exit exit;
  while (child.Read(exit.output)) {
  }
  exit.status = child.Wait();
  return exit;
}

int Stream(const Process& process, const std::function<void(std::string_view line)>& take) {
  Child child(process, /*capture_errors=*/false);
  {
    const SignalHandler handler([&child](int signal) {
      child.Terminate();
      ExitFor(signal);
    });
    std::string pending;
    while (child.Read(pending)) {
      const size_t whole = pending.rfind('\n') + 1;  // 0 if there is no whole line
      for (const auto line : Split(std::string_view(pending).substr(0, whole), '\n')) take(line);
      pending.erase(0, whole);
    }
    if (!pending.empty()) take(pending);
  }
  return child.Wait();
}

std::string Require(const Process& process, std::string_view remedy) {
  Exit exit = Run(process);
  if (exit.status == 0) return std::move(exit.output);
  std::string command = fs::path(process.words[0]).filename();
  for (size_t i = 1; i < process.words.size(); ++i)
    command += ' ' + QuoteForShell(process.words[i], '\0');
  throw IoFailure(fmt::format("`{}` failed with status {} ({}); {}", command, exit.status,
                              Replace(Trimmed(exit.output), {{"\n", " "}}), remedy));
}

}  // namespace anelmctl::service
