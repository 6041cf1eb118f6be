#include "tools/anelmctl/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";
constexpr std::chrono::milliseconds kRedrawInterval(100);
constexpr std::chrono::seconds kRateWindow(5);

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool SameFile(int first, int second) {
  struct stat a{};
  struct stat b{};
  return fstat(first, &a) == 0 && fstat(second, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

int TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

int WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd watched{.fd = fd, .events = POLLOUT, .revents = 0};
      poll(&watched, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

Console::Console(bool json, std::string daemon)
    : json_(json),
      daemon_(std::move(daemon)),
      out_is_terminal_(isatty(STDOUT_FILENO) != 0),
      error_is_terminal_(isatty(STDERR_FILENO) != 0),
      one_destination_(SameFile(STDOUT_FILENO, STDERR_FILENO)),
      can_draw_(error_is_terminal_ && Variable("TERM") != "dumb"),
      can_dim_(can_draw_ && Variable("NO_COLOR").empty()) {}

void Console::Print(std::string_view text) {
  if (text.empty()) return;
  EraseProgress();
  EndThought();
  output_line_open_ = text.back() != '\n';
  const int error = WriteAll(STDOUT_FILENO, out_is_terminal_ ? Harmless(text) : text);
  if (error == EPIPE) throw OutputClosed();
  if (error != 0) {
    throw IoFailure("cannot write to standard output: " + std::generic_category().message(error));
  }
}

void Console::CheckReader() {
  pollfd watched{.fd = STDOUT_FILENO, .events = POLLOUT, .revents = 0};
  if (poll(&watched, 1, 0) > 0 && (watched.revents & (POLLERR | POLLHUP)) != 0) {
    throw OutputClosed();
  }
}

void Console::Think(std::string_view text) {
  if (text.empty()) return;
  EraseProgress();
  EndOutputLine();
  thought_open_ = text.back() != '\n';
  WriteError(text, /*dim=*/true);
}

void Console::Note(std::string_view lines) {
  Settle();
  EndOutputLine();
  WriteError(std::string(lines) + (lines.ends_with('\n') ? "" : "\n"), /*dim=*/false);
}

void Console::Ask(std::string_view question) {
  Settle();
  WriteError(question, /*dim=*/false);
}

void Console::Report(std::string_view reason, std::string_view message) {
  Note("anelmctl: " + std::string(message));
  if (!json_) return;
  const std::string object = ErrorJson(reason, message) + '\n';
  WriteAll(STDOUT_FILENO, out_is_terminal_ ? Harmless(object) : object);
}

void Console::Report(const anelm::Error& error) {
  // The SDK's remedy names the daemon, but only we know where it is.
  constexpr std::string_view kMention = "`anelmd";
  std::string message = error.what();
  const size_t mention = message.rfind(kMention);
  if (error.reason() == anelm::Reason::kNoDaemon && mention != std::string::npos) {
    message.replace(mention, kMention.size(), '`' + daemon_);
  }
  Report(error.reason_name(), message);
}

void Console::Show(const anelm::Progress& progress) {
  if (!can_draw_) return;
  const Clock::time_point now = Clock::now();
  if (!progress_shown_ || progress.stage != stage_) recent_.clear();
  if (!recent_.empty() && now - recent_.back().first < kRedrawInterval) return;
  stage_ = progress.stage;
  recent_.emplace_back(now, progress.done);
  while (recent_.size() > 2 && now - recent_.front().first > kRateWindow) recent_.pop_front();

  const double seconds = std::chrono::duration<double>(now - recent_.front().first).count();
  const double rate =
      seconds > 0 ? static_cast<double>(progress.done - recent_.front().second) / seconds : 0;
  progress_shown_ = true;
  // Some terminals wrap as soon as the last column is written.
  WriteAll(STDERR_FILENO, '\r' + ProgressLine(progress, rate, TerminalColumns() - 1) + "\033[K");
}

anelm::CallOptions Console::WithProgress() {
  return {.on_progress = [this](const anelm::Progress& progress) {
    CheckReader();
    Show(progress);
  }};
}

void Console::Settle() {
  EraseProgress();
  EndThought();
  if (out_is_terminal_ && std::exchange(output_line_open_, false)) WriteAll(STDOUT_FILENO, "\n");
}

void Console::Abandon() const {
  // A full pipe or a paused terminal must not hold up the exit.
  const auto offer = [](int fd, std::string_view text) {
    pollfd watched{.fd = fd, .events = POLLOUT, .revents = 0};
    if (poll(&watched, 1, 0) > 0) WriteAll(fd, text);
  };
  if (error_is_terminal_) offer(STDERR_FILENO, progress_shown_ ? kEraseLine : "\n");
  if (json_) offer(STDOUT_FILENO, ErrorJson("CANCELLED", "stopped by a signal") + '\n');
}

void Console::EraseProgress() {
  if (progress_shown_.exchange(false)) WriteAll(STDERR_FILENO, kEraseLine);
}

void Console::EndThought() {
  if (std::exchange(thought_open_, false)) WriteAll(STDERR_FILENO, "\n");
}

void Console::EndOutputLine() {
  if (one_destination_ && std::exchange(output_line_open_, false)) WriteAll(STDERR_FILENO, "\n");
}

void Console::WriteError(std::string_view text, bool dim) const {
  std::string shown = error_is_terminal_ ? Harmless(text) : std::string(text);
  if (dim && can_dim_) shown = "\033[2m" + shown + "\033[0m";
  WriteAll(STDERR_FILENO, shown);
}

}  // namespace anelmctl
