#include "tools/anelmctl/line_reader.h"

#include <histedit.h>
#include <sys/select.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cwchar>
#include <string_view>
#include <system_error>
#include <utility>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/text_file.h"

namespace anelmctl {

// libedit, fed by NextByte() so that another thread can interrupt it.
class LineReader::Editor {
 public:
  explicit Editor(LineReader& reader)
      : reader_(reader),
        editline_(el_init("anelmctl", stdin, stderr, stderr)),
        history_(history_init()) {
    if (editline_ == nullptr || history_ == nullptr) throw IoFailure("cannot set up line editing");
    HistEvent event;
    history(history_, &event, H_SETSIZE, 1000);
    history(history_, &event, H_SETUNIQUE, 1);
    el_set(editline_, EL_CLIENTDATA, this);
    el_set(editline_, EL_EDITOR, "emacs");
    el_set(editline_, EL_SIGNAL, 1);
    el_set(editline_, EL_HIST, history, history_);
    el_set(editline_, EL_PROMPT, Prompt);
    el_wset(editline_, EL_GETCFN, ReadCharacter);
    el_wset(editline_, EL_ADDFN, L"paste", L"Insert pasted text", Paste);
    Bind("\\e[200~", "paste");
    // The keys that readline has taught everyone.
    Bind("^W", "ed-delete-prev-word");
    Bind("^R", "em-inc-search-prev");
    Bind("\\e[3~", "ed-delete-next-char");
    Bind("\\e[1~", "ed-move-to-beg");
    Bind("\\e[4~", "ed-move-to-end");
    Bind("\\e[1;5C", "em-next-word");
    Bind("\\e[1;5D", "ed-prev-word");
    el_source(editline_, nullptr);
  }
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;
  ~Editor() {
    el_end(editline_);
    history_end(history_);
  }

  bool Read(const char* prompt, std::string& line) {
    prompt_ = prompt;
    std::fputs("\033[?2004h", stderr);  // asks the terminal to mark pasted text
    int count = 0;
    const char* typed = el_gets(editline_, &count);
    std::fputs(typed != nullptr ? "\033[?2004l" : "\033[?2004l\n", stderr);
    if (typed == nullptr) return false;
    line = typed;
    line.erase(line.find_last_not_of('\n') + 1);
    HistEvent event;
    if (!line.empty()) history(history_, &event, H_ENTER, line.c_str());
    return true;
  }

  // After Ctrl-Z, the shell has written over the line, and turned paste marks off.
  void Redraw() {
    std::fputs("\r\033[K\033[?2004h", stderr);
    el_set(editline_, EL_REFRESH);
  }

 private:
  void Bind(const char* keys, const char* action) {
    el_set(editline_, EL_BIND, keys, action, nullptr);
  }

  static Editor& Of(EditLine* editline) {
    void* editor = nullptr;
    el_get(editline, EL_CLIENTDATA, &editor);
    return *static_cast<Editor*>(editor);
  }

  static char* Prompt(EditLine* editline) { return Of(editline).prompt_.data(); }

  static int ReadCharacter(EditLine* editline, wchar_t* character) {
    std::mbstate_t state{};
    while (const std::optional<char> byte = Of(editline).reader_.NextByte()) {
      const size_t used = std::mbrtowc(character, &*byte, 1, &state);
      if (used <= 1) return 1;
      if (used == static_cast<size_t>(-1)) state = {};
    }
    *character = L'\0';
    return 0;
  }

  // Takes all up to the terminal's closing mark as text, so that a newline in it sends nothing.
  static unsigned char Paste(EditLine* editline, wint_t /*key*/) {
    constexpr std::wstring_view kClosingMark = L"\033[201~";
    std::wstring text;
    for (wchar_t previous = 0, next = 0; !text.ends_with(kClosingMark); previous = next) {
      if (ReadCharacter(editline, &next) == 0) return CC_EOF;
      if (next == L'\0' || (previous == L'\r' && next == L'\n')) continue;
      text += next == L'\r' ? L'\n' : next;
    }
    text.resize(text.size() - kClosingMark.size());
    return el_winsertstr(editline, text.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
  }

  LineReader& reader_;
  EditLine* editline_;
  History* history_;
  std::string prompt_;
};

LineReader::LineReader() : interactive_(isatty(STDIN_FILENO) != 0) {
  if (pipe(wake_.data()) != 0) {
    throw IoFailure("cannot make a pipe: " + std::generic_category().message(errno));
  }
  const char* terminal = std::getenv("TERM");
  const bool dumb = terminal != nullptr && std::string_view(terminal) == "dumb";
  if (interactive_ && isatty(STDERR_FILENO) != 0 && !dumb)
    editor_ = std::make_unique<Editor>(*this);
}

LineReader::~LineReader() {
  close(wake_[0]);
  close(wake_[1]);
}

LineReader::Outcome LineReader::Read(const char* prompt, std::string& line) {
  const bool got_line = editor_ ? editor_->Read(prompt, line) : ReadPlain(prompt, line);
  if (std::exchange(interrupted_, false)) return Outcome::kInterrupted;
  return got_line ? Outcome::kLine : Outcome::kEnd;
}

void LineReader::Interrupt() { [[maybe_unused]] const ssize_t written = write(wake_[1], "!", 1); }

std::optional<char> LineReader::NextByte() {
  while (!interrupted_ && consumed_ == buffer_.size()) {
    // select(), since macOS's poll() does not work on devices.
    fd_set ready;
    FD_ZERO(&ready);
    FD_SET(STDIN_FILENO, &ready);
    FD_SET(wake_[0], &ready);
    if (select(wake_[0] + 1, &ready, nullptr, nullptr, nullptr) < 0) {
      if (errno != EINTR) return std::nullopt;
      if (editor_) editor_->Redraw();
      continue;
    }
    interrupted_ = FD_ISSET(wake_[0], &ready);
    std::array<char, 4096> block{};
    const ssize_t count = read(interrupted_ ? wake_[0] : STDIN_FILENO, block.data(), block.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count <= 0 || interrupted_) return std::nullopt;
    buffer_.assign(block.data(), count);
    consumed_ = 0;
  }
  if (interrupted_) return std::nullopt;
  return buffer_[consumed_++];
}

bool LineReader::ReadPlain(const char* prompt, std::string& line) {
  if (interactive_) std::fputs(prompt, stderr);
  line.clear();
  std::optional<char> byte;
  while ((byte = NextByte()) && *byte != '\n') {
    line += *byte;
    if (line.size() > kMaxInputBytes) {
      throw BadInput("a line holds more than " + FormatBytes(kMaxInputBytes) + "; send less");
    }
  }
  if (!byte && interactive_) std::fputs("\n", stderr);
  if (std::exchange(at_start_, false)) {
    if (IsUtf16(line) && !interactive_) {
      // Its lines cannot be told apart by bytes, and it comes from a file, so all is read at once.
      for (; byte && line.size() <= kMaxInputBytes; byte = NextByte()) line += *byte;
      if (byte) throw BadInput("the input is over " + FormatBytes(kMaxInputBytes) + "; send less");
      if (interrupted_) return false;
      buffer_ = ToUtf8(line, "standard input");
      consumed_ = 0;
      return ReadPlain(prompt, line);
    }
    line = std::string(WithoutBom(line));
  }
  if (line.ends_with('\r')) line.pop_back();
  return byte || !line.empty();
}

}  // namespace anelmctl
