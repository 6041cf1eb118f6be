#pragma once

#include <string>
#include <string_view>

#include "anelm/anelm.h"
#include "tools/anelmctl/commands.h"

// How `run` and `chat` show a reply.
namespace anelmctl {

// Whether a simulator, and not a device, wrote the reply. It may call the daemon.
bool WasSimulated(const anelm::Client& client, const anelm::GenerateResult& result);

// Shows one reply. Standard output gets the whole answer, with any --reply-start, and then a line
// for each tool call.
class ReplyPrinter {
 public:
  ReplyPrinter(const Arguments& arguments, const anelm::Client& client, Console& console)
      : arguments_(arguments),
        client_(client),
        console_(console),
        start_(arguments.generate.reply_start) {}

  // Under --json this prints nothing, but still notices a closed pipe.
  void Print(const anelm::Delta& delta);

  // The calls or the JSON object, and any notes on how the reply ended. With `end_line`, the reply
  // is at least one whole line, even in a pipe.
  void Finish(anelm::GenerateResult result, bool end_line);

  // Ends the answer's last line, if it is open.
  void EndLine();

 private:
  void PrintText(std::string_view text);
  void PrintCalls(const anelm::GenerateResult& result);
  void PrintNotes(const anelm::GenerateResult& result);

  const Arguments& arguments_;
  const anelm::Client& client_;
  Console& console_;
  std::string start_;  // until it is printed
  bool line_open_ = false;
};

}  // namespace anelmctl
