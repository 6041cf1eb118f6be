#include "tools/anelmctl/input.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <memory>
#include <system_error>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/text_file.h"

namespace anelmctl {
namespace {

anelm::Error CannotRead(std::string_view name) {
  const int error = errno;
  return IoFailure(fmt::format("cannot read {}: {}", name, std::generic_category().message(error)));
}

std::string ReadBytes(int fd, std::string_view name) {
  std::string bytes;
  std::array<char, 65536> block{};
  while (const ssize_t count = read(fd, block.data(), block.size())) {
    if (count > 0) {
      bytes.append(block.data(), count);
    } else if (errno == EAGAIN) {
      pollfd watched{.fd = fd, .events = POLLIN, .revents = 0};
      poll(&watched, 1, -1);
    } else if (errno != EINTR) {
      throw CannotRead(name);
    }
    if (bytes.size() > kMaxInputBytes) {
      throw anelm::Error(
          anelm::Code::kResourceExhausted, anelm::Reason::kLimitExceeded,
          fmt::format("{} holds more than {}; send less", name, FormatBytes(kMaxInputBytes)));
    }
  }
  return bytes;
}

std::string ReadFile(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw CannotRead(path);
  return ReadBytes(fileno(file.get()), path);
}

}  // namespace

std::string_view Trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string_view WithoutBom(std::string_view text) {
  constexpr std::string_view kBom = "\xEF\xBB\xBF";
  return text.starts_with(kBom) ? text.substr(kBom.size()) : text;
}

std::string BytesOf(Console& console, const std::string& path, std::string_view what) {
  if (path != "-") return ReadFile(path);
  if (isatty(STDIN_FILENO) != 0) {
    console.Note(fmt::format("Type {}, then Ctrl-D on a line of its own.", what));
  }
  return ReadBytes(STDIN_FILENO, "standard input");
}

std::string NameOfFile(const std::string& path) { return path == "-" ? "standard input" : path; }

std::string ExactTextOf(Console& console, const std::string& path, std::string_view what) {
  return ToUtf8(BytesOf(console, path, what), NameOfFile(path));
}

std::string PlainTextOf(Console& console, const std::string& path, std::string_view what) {
  return DecodeText(BytesOf(console, path, what), NameOfFile(path));
}

std::string MessageOfFile(Console& console, const std::string& path, std::string_view what) {
  std::string text = PlainTextOf(console, path, what);
  text.erase(text.find_last_not_of('\n') + 1);
  return text;
}

std::string ArgumentOrStdin(Console& console, const std::optional<std::string>& argument,
                            std::string_view what) {
  return argument ? *argument : ExactTextOf(console, "-", what);
}

std::string MessageText(Console& console, const std::optional<std::string>& argument,
                        std::string_view what) {
  return argument ? *argument : MessageOfFile(console, "-", what);
}

bool HasPipedInput(Console& console) {
  constexpr int kPatienceSeconds = 2;
  struct stat input{};
  if (fstat(STDIN_FILENO, &input) != 0) return false;
  // One that is partly read belongs to another reader, such as the shell's `while read`.
  if (S_ISREG(input.st_mode)) return lseek(STDIN_FILENO, 0, SEEK_CUR) == 0;
  if (!S_ISFIFO(input.st_mode) && !S_ISSOCK(input.st_mode)) return false;
  pollfd watched{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
  if (poll(&watched, 1, kPatienceSeconds * 1000) != 0) return true;
  if (isatty(STDERR_FILENO) != 0) {
    console.Note("[waiting for standard input]");
    return true;
  }
  console.Note(fmt::format(
      "[going on without standard input, which was silent for {} s; --file - waits for it, and "
      "</dev/null does not]",
      kPatienceSeconds));
  return false;
}

bool CanAsk(const Console& console) {
  return !console.json() && isatty(STDIN_FILENO) != 0 && isatty(STDERR_FILENO) != 0;
}

bool Confirm(Console& console, std::string_view question) {
  console.Ask(fmt::format("{} [y/N] ", question));
  std::string answer;
  for (int c = 0; (c = std::getchar()) != '\n';) {
    if (c == EOF) {
      console.Note("");
      return false;
    }
    if (std::isspace(c) == 0) answer += static_cast<char>(std::tolower(c));
  }
  return answer == "y" || answer == "yes";
}

MessagesFile ReadMessagesFile(Console& console, const std::string& path) {
  const std::string text = ExactTextOf(console, path, "the messages as JSON");
  return About(NameOfFile(path), [&] { return ParseMessages(text); });
}

std::vector<anelm::TokenId> ParseTokenIds(std::string_view text) {
  constexpr std::string_view kSeparators = " \t\r\n,[]";
  std::vector<anelm::TokenId> ids;
  size_t start = 0;
  while ((start = text.find_first_not_of(kSeparators, start)) != std::string_view::npos) {
    const std::string_view word =
        text.substr(start, text.find_first_of(kSeparators, start) - start);
    anelm::TokenId id = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), id);
    if (error != std::errc() || end != word.data() + word.size() || id < 0) {
      throw BadInput(fmt::format("'{}' is not a token id; give whole numbers, such as 504 3575",
                                 OneLine(Clip(word, 40))));
    }
    ids.push_back(id);
    start += word.size();
  }
  return ids;
}

}  // namespace anelmctl
