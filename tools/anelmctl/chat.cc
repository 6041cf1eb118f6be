#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <mutex>
#include <utility>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/conversation.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/line_reader.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/reply_output.h"
#include "tools/anelmctl/signals.h"

namespace anelmctl {
namespace {

using anelm::Reason;

constexpr std::string_view kFence = R"(""")";
constexpr std::string_view kHelp = R"(/undo   Take back your last message and its reply
/clear  Forget the conversation, but not its system message
/stats  Show the last reply's tokens and speed
/help   Show this
/exit   Leave, as Ctrl-D does
Ctrl-C stops a reply. For several lines, paste them or put them between """ and """.)";

// "/clear" is one; "/usr/bin holds what?" is a message.
bool IsCommand(std::string_view line) {
  return line.size() > 1 && line[0] == '/' &&
         line.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string_view::npos;
}

class ChatLoop {
 public:
  ChatLoop(const Arguments& arguments, const anelm::Client& client, Console& console)
      : arguments_(arguments),
        client_(client),
        console_(console),
        conversation_(arguments, client, console) {}

  // False if a line of piped input failed, since no person saw the error.
  bool Run() {
    const SignalHandler handler([this](int signal) { OnSignal(signal); });
    if (reader_.interactive()) console_.Note("Type a message, or /help. Ctrl-D leaves.");
    bool succeeded = true;
    for (std::string line; fatal_signal_ == 0;) {
      const LineReader::Outcome outcome = reader_.Read(">>> ", line);
      if (outcome == LineReader::Outcome::kEnd) break;
      if (outcome == LineReader::Outcome::kInterrupted) {
        if (reader_.interactive() && fatal_signal_ == 0) console_.Note("(Ctrl-D or /exit leaves)");
        continue;
      }
      if (Trimmed(line) == "/exit") break;
      if (!Try(line)) succeeded = false;
    }
    return succeeded || reader_.interactive();
  }

  // SIGTERM or SIGHUP, if one ended the chat.
  [[nodiscard]] int fatal_signal() const { return fatal_signal_; }

 private:
  // What a Ctrl-C should stop.
  struct Work {
    anelm::CancelToken cancel;
    std::optional<anelm::Session> speaking;  // set once the reply has begun
  };

  void OnSignal(int signal) {
    if (signal != SIGINT) fatal_signal_ = signal;
    std::unique_lock lock(mutex_);
    if (!work_) {
      reader_.Interrupt();
      return;
    }
    const Work work = *work_;
    work_->speaking.reset();  // a second Ctrl-C hangs up
    lock.unlock();
    try {
      if (work.speaking && signal == SIGINT) {
        work.speaking->Interrupt({.timeout = kPatience});
        return;
      }
    } catch (const anelm::Error&) {  // NOLINT(bugprone-empty-catch): hanging up still works.
    }
    work.cancel.Cancel();
  }

  void SetWork(std::optional<Work> work) {
    const std::lock_guard lock(mutex_);
    work_ = std::move(work);
    if (work_ && fatal_signal_ != 0) work_->cancel.Cancel();
  }

  // The text from the """ that starts `line` to the next that ends one. Empty after a Ctrl-C.
  std::string ReadBlock(std::string_view line) {
    std::string text(line.substr(line.find(kFence) + kFence.size()));
    for (std::string more; !Trimmed(text).ends_with(kFence); text += '\n' + more) {
      const LineReader::Outcome outcome = reader_.Read("... ", more);
      if (outcome == LineReader::Outcome::kInterrupted) return "";
      if (outcome == LineReader::Outcome::kEnd) {
        throw BadInput(R"(the input ended inside a """ block, which was not sent)");
      }
    }
    text.erase(text.rfind(kFence));
    if (text.starts_with('\n')) text.erase(0, 1);
    if (text.ends_with('\n')) text.pop_back();
    return text;
  }

  // Acts on a line, and reports what goes wrong.
  bool Try(const std::string& line) {
    const anelm::CancelToken cancel;
    bool succeeded = true;
    try {
      const std::string_view trimmed = Trimmed(line);
      const std::string message = trimmed.starts_with(kFence) ? ReadBlock(line) : line;
      SetWork(Work{.cancel = cancel});
      if (IsCommand(trimmed)) {
        Obey(trimmed, cancel);
      } else if (!Trimmed(message).empty()) {
        TakeTurn(message, cancel);
      }
    } catch (const anelm::Error& error) {
      EndLine();
      succeeded = cancel.cancelled();
      Explain(error, cancel.cancelled());
    }
    SetWork(std::nullopt);
    return succeeded;
  }

  void Explain(const anelm::Error& error, bool cancelled) {
    if (cancelled && !console_.json()) {
      console_.Note("[cancelled]");
      return;
    }
    console_.Report(error);
    if (error.reason() == Reason::kContextOverflow) console_.Note("/undo or /clear makes room.");
    if (error.reason() == Reason::kSessionNotFound) {
      conversation_.Lose();
      console_.Note("The next message starts a new conversation.");
    }
  }

  void Obey(std::string_view command, const anelm::CancelToken& cancel) {
    if (command == "/help" || command == "/?") {
      console_.Note(kHelp);
    } else if (command == "/stats") {
      console_.Note(last_ ? FormatStats(*last_, WasSimulated(client_, *last_))
                          : "There is no reply yet.");
    } else if (command == "/undo") {
      console_.Note(conversation_.Undo({.cancel = cancel}) ? "Undone."
                                                           : "There is nothing to undo.");
    } else if (command == "/clear") {
      conversation_.Clear({.cancel = cancel});
      console_.Note("Cleared.");
    } else {
      throw BadInput(fmt::format("there is no command {}; /help lists them", command));
    }
  }

  void TakeTurn(const std::string& message, const anelm::CancelToken& cancel) {
    anelm::CallOptions call = console_.WithProgress();
    call.cancel = cancel;
    const anelm::Session session = conversation_.Open(call);
    anelm::GenerateOptions options = arguments_.generate;
    options.priority = options.priority.value_or(anelm::Priority::kInteractive);
    options.cache_scope.clear();  // the session has it
    anelm::Reply reply = session.Send(message, options, call);
    for (const anelm::Delta& delta : reply) {
      if (!std::exchange(replying_, true)) SetWork(Work{.cancel = cancel, .speaking = session});
      PrintDelta(console_, delta);
    }
    last_ = reply.Wait();
    replying_ = true;
    EndLine();
    PrintEnding(arguments_, client_, console_, *last_);
    if (reader_.interactive()) console_.Note("");
  }

  // Even in a pipe, each reply ends its own line.
  void EndLine() {
    if (std::exchange(replying_, false) && !console_.json()) console_.Print("\n");
  }

  const Arguments& arguments_;
  const anelm::Client& client_;
  Console& console_;
  Conversation conversation_;
  LineReader reader_;
  std::optional<anelm::GenerateResult> last_;
  bool replying_ = false;

  std::atomic<int> fatal_signal_ = 0;
  std::mutex mutex_;  // guards `work_`
  std::optional<Work> work_;
};

}  // namespace

int Chat(const Arguments& arguments, const anelm::Client& client, Console& console) {
  bool succeeded = false;
  int signal = 0;
  {  // A signal's exit runs no destructor, so the session must go first.
    ChatLoop loop(arguments, client, console);
    succeeded = loop.Run();
    signal = loop.fatal_signal();
  }
  if (signal != 0) ExitFor(signal);
  return succeeded ? 0 : kExitFailure;
}

}  // namespace anelmctl
