#include "tools/anelmctl/screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string>
#include <utility>

#include "tools/anelmctl/console.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

// To the alternate screen without a cursor, and back.
constexpr std::string_view kEnter = "\033[?1049h\033[?25l";
constexpr std::string_view kLeave = "\033[?25h\033[?1049l";
constexpr char kCtrlD = 0x04;
constexpr char kCtrlZ = 0x1A;
constexpr char kCtrlBackslash = 0x1C;

winsize Size() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0) {
    size.ws_row = 24;
    size.ws_col = 80;
  }
  return size;
}

}  // namespace

bool Screen::Available() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && terminal != nullptr && std::string_view(terminal) != "dumb";
}

Screen::Screen()
    : handler_([this](int signal) {
        const std::lock_guard lock(mutex_);
        GiveBack();
        ExitFor(signal);
      }) {
  const std::lock_guard lock(mutex_);
  Take();
}

Screen::~Screen() {
  const std::lock_guard lock(mutex_);
  GiveBack();
}

int Screen::lines() { return Size().ws_row; }

void Screen::Draw(std::string_view text) {
  const winsize size = Size();
  std::string frame = "\033[H";
  for (int line = 0; line < size.ws_row && !text.empty(); ++line) {
    const std::string_view content = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(content.size() + 1, text.size()));
    // Some terminals wrap as soon as the last column is written.
    frame.append(line > 0 ? "\r\n" : "")
        .append(Clip(OneLine(content), size.ws_col - 1))
        .append("\033[K");
  }
  const std::lock_guard lock(mutex_);
  if (WriteAll(STDOUT_FILENO, frame + "\033[J") != 0) throw OutputClosed();
}

bool Screen::Pause(std::chrono::milliseconds span) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + span;
  for (auto left = span; left.count() > 0;
       left = std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now())) {
    pollfd keys{.fd = has_keyboard_ ? STDIN_FILENO : -1, .events = POLLIN, .revents = 0};
    if (poll(&keys, 1, static_cast<int>(left.count())) <= 0) continue;
    char key = 0;
    const ssize_t count = read(STDIN_FILENO, &key, 1);
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count <= 0 || key == 'q' || key == 'Q' || key == kCtrlD || key == kCtrlBackslash)
      return false;
    if (key == kCtrlZ) {
      Suspend();
      break;
    }
  }
  return true;
}

void Screen::Take() {
  has_keyboard_ = tcgetattr(STDIN_FILENO, &usual_) == 0;
  if (has_keyboard_) {
    termios keys = usual_;
    keys.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO | IEXTEN);
    keys.c_iflag &= ~static_cast<tcflag_t>(IXON);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VTIME] = 0;
    // Their signals would leave the terminal as it is now, so these two come as keys.
    keys.c_cc[VSUSP] = _POSIX_VDISABLE;
    keys.c_cc[VQUIT] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &keys);
  }
  WriteAll(STDOUT_FILENO, kEnter);
  taken_ = true;
}

void Screen::GiveBack() {
  if (!std::exchange(taken_, false)) return;
  if (has_keyboard_) tcsetattr(STDIN_FILENO, TCSANOW, &usual_);
  WriteAll(STDOUT_FILENO, kLeave);
}

void Screen::Suspend() {
  std::unique_lock lock(mutex_);
  GiveBack();
  lock.unlock();
  // The whole group, as the terminal would have it, so that a calling script stops too.
  kill(0, SIGTSTP);
  lock.lock();
  Take();
}

}  // namespace anelmctl
