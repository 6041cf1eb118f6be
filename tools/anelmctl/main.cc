#include <fcntl.h>
#include <langinfo.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <filesystem>
#include <string_view>

#include "tools/anelmctl/command_line.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/signals.h"

namespace anelmctl {
namespace {

// A closed standard stream would lend its number to the daemon's socket.
void OccupyStandardStreams() {
  int fd = -1;
  do {
    fd = open("/dev/null", O_RDONLY);
  } while (fd >= 0 && fd <= STDERR_FILENO);
  close(fd);
}

// Models speak UTF-8, so line editing and column widths must, whatever LANG says.
void UseUtf8() {
  for (const char* locale : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, locale) != nullptr &&
        std::string_view(nl_langinfo(CODESET)) == "UTF-8") {
      return;
    }
  }
}

// The anelmd beside this program. One beside a program that PATH found is on PATH too.
std::string DaemonCommand(const std::filesystem::path& program) {
  std::error_code error;
  const std::string path = std::filesystem::canonical(program, error).replace_filename("anelmd");
  if (!program.has_parent_path() || error || access(path.c_str(), X_OK) != 0) return "anelmd";
  return path.find(' ') == std::string::npos ? path : "'" + path + "'";
}

// For a command line that could not be parsed.
bool MentionsJson(std::span<const char* const> words) {
  const auto end = std::find(words.begin(), words.end(), std::string_view("--"));
  return std::find(words.begin(), end, std::string_view("--json")) != end;
}

int Execute(const CommandLine& line, Console& console) {
  const SignalHandler handler([&console](int signal) {
    console.Abandon();
    ExitFor(signal);
  });
  try {
    int status = 0;
    if (line.command != nullptr) {
      status = line.command(line.arguments, anelm::Client(line.arguments.client), console);
    }
    console.Print(line.text);
    console.Settle();
    return status;
  } catch (const UsageError& error) {
    console.Report("USAGE", error.what());
    return kExitUsage;
  } catch (const OutputClosed&) {
    console.Settle();
  } catch (const anelm::Error& error) {
    console.Report(error);
  } catch (const std::exception& error) {
    console.Report("INTERNAL", error.what());
  }
  return kExitFailure;
}

int Main(std::span<const char* const> words) {
  OccupyStandardStreams();
  UseUtf8();
  WatchSignals();
  CommandLine line;
  try {
    line = ParseCommandLine(words);
  } catch (const UsageError& error) {
    Console(MentionsJson(words), "anelmd").Report("USAGE", error.what());
    return kExitUsage;
  }
  Console console(line.json, DaemonCommand(words[0]));
  return Execute(line, console);
}

}  // namespace
}  // namespace anelmctl

int main(int argc, char** argv) { return anelmctl::Main({argv, static_cast<size_t>(argc)}); }
