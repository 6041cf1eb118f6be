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
#include "tools/anelmctl/reply_request.h"
#include "tools/anelmctl/signals.h"
#include "tools/anelmctl/tool_calls.h"

namespace anelmctl {
namespace {

using anelm::Reason;

constexpr std::string_view kFence = R"(""")";
constexpr std::string_view kHelp = R"(/undo     Take back your last message and its reply
/clear    Forget the conversation, but not its system message
/think    Have the model think before it answers, if it can
/nothink  Have it answer at once
/stats    Show the last reply's tokens and speed
/help     Show this
/exit     Leave, as Ctrl-D does
After a tool call, the prompt shows the tool's name, and what you type is its result.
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
        options_(ReplyOptions(arguments, console)),
        conversation_(arguments, client, console) {
    options_.priority = options_.priority.value_or(anelm::Priority::kInteractive);
    options_.cache_scope.clear();  // the session has it
  }

  // False if a line of piped input failed, since no person saw the error.
  bool Run() {
    const SignalHandler handler([this](int signal) { OnSignal(signal); });
    if (reader_.interactive()) console_.Note("Type a message, or /help. Ctrl-D leaves.");
    Await(conversation_.Awaited({}));
    for (const anelm::ToolCall& call : awaited_) {
      console_.Note("Waiting for the result of " + CallLine(call).value_or(call.name));
    }
    bool succeeded = true;
    for (std::string line; fatal_signal_ == 0;) {
      const LineReader::Outcome outcome = reader_.Read(Prompt().c_str(), line);
      if (outcome == LineReader::Outcome::kEnd) break;
      if (outcome == LineReader::Outcome::kInterrupted) {
        if (reader_.interactive() && fatal_signal_ == 0) console_.Note("(Ctrl-D or /exit leaves)");
        continue;
      }
      if (Trimmed(line) == "/exit") break;
      if (!Try(line)) succeeded = false;
    }
    if (!results_.empty()) {
      console_.Note("[the results were not sent, since a call still lacks its own]");
      succeeded = false;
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

  [[nodiscard]] std::string Prompt() const {
    return awaited_.empty() ? ">>> " : OneLine(awaited_[results_.size()].name) + " gives> ";
  }

  void Await(std::vector<anelm::ToolCall> calls) {
    awaited_ = std::move(calls);
    results_.clear();
  }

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
        Say(message, cancel);
      }
    } catch (const anelm::Error& error) {
      if (printer_) printer_->EndLine();
      succeeded = cancel.cancelled();
      Explain(error, cancel.cancelled());
    }
    printer_.reset();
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
      Await({});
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
      Await(conversation_.Awaited({.cancel = cancel}));
    } else if (command == "/clear") {
      conversation_.Clear({.cancel = cancel});
      Await({});
      console_.Note("Cleared.");
    } else if (command == "/think" || command == "/nothink") {
      options_.reasoning.enabled = command == "/think";
      console_.Note(command == "/think" ? "Thinking is on." : "Thinking is off.");
    } else {
      throw BadInput(fmt::format("there is no command {}; /help lists them", command));
    }
  }

  // A message, or the result of the next call that awaits one.
  void Say(const std::string& text, const anelm::CancelToken& cancel) {
    if (awaited_.empty()) {
      TakeTurn(text, options_, cancel);
      return;
    }
    results_.push_back(text);
    if (results_.size() < awaited_.size()) return;
    // Were a call required here too, the model could never answer.
    anelm::GenerateOptions options = options_;
    options.tool_use.name.clear();
    if (options.tool_use.choice == anelm::ToolChoice::kRequired) options.tool_use.choice.reset();
    TakeTurn(ResultMessages(awaited_, std::exchange(results_, {})), options, cancel);
  }

  void TakeTurn(const anelm::Input& input, const anelm::GenerateOptions& options,
                const anelm::CancelToken& cancel) {
    anelm::CallOptions call = console_.WithProgress();
    call.cancel = cancel;
    const anelm::Session session = conversation_.Open(call);
    anelm::Reply reply = session.Send(input, options, call);
    ReplyPrinter& printer = printer_.emplace(arguments_, client_, console_);
    bool begun = false;
    for (const anelm::Delta& delta : reply) {
      if (!std::exchange(begun, true)) SetWork(Work{.cancel = cancel, .speaking = session});
      printer.Print(delta);
    }
    const anelm::GenerateResult& result = last_.emplace(reply.Wait());
    Await({});
    if (result.finish_reason == anelm::FinishReason::kToolCalls) Await(result.tool_calls);
    printer.Finish(result, /*end_line=*/true);
    if (reader_.interactive()) console_.Note("");
  }

  const Arguments& arguments_;
  const anelm::Client& client_;
  Console& console_;
  anelm::GenerateOptions options_;
  Conversation conversation_;
  LineReader reader_;
  std::optional<anelm::GenerateResult> last_;
  std::optional<ReplyPrinter> printer_;  // of the reply under way
  std::vector<anelm::ToolCall> awaited_;
  std::vector<std::string> results_;  // of the first of those calls, but never of all

  std::atomic<int> fatal_signal_ = 0;
  std::mutex mutex_;  // guards `work_`
  std::optional<Work> work_;
};

}  // namespace

int Chat(const Arguments& arguments, const anelm::Client& client, Console& console) {
  if (arguments.schema == "-" || arguments.grammar_file == "-" || arguments.tools_file == "-") {
    throw UsageError("a chat reads its messages from standard input; name a file in place of -");
  }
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
