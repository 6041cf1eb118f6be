#include "tools/anelmctl/input.h"

#include <fmt/core.h>
#include <poll.h>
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

std::string AsUtf8(const std::string& bytes, std::string_view name) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    throw BadInput(fmt::format("{} is UTF-16; save it as UTF-8", name));
  }
  return std::string(WithoutBom(bytes));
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

std::string ArgumentOrStdin(Console& console, const std::optional<std::string>& argument,
                            std::string_view what) {
  return argument ? *argument : AsUtf8(BytesOf(console, "-", what), "standard input");
}

std::string MessageText(Console& console, const std::optional<std::string>& argument,
                        std::string_view what) {
  std::string text = ArgumentOrStdin(console, argument, what);
  if (!argument) text.erase(text.find_last_not_of("\r\n") + 1);
  return text;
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
  const std::string name = path == "-" ? "standard input" : path;
  const std::string text = AsUtf8(BytesOf(console, path, "the messages as JSON"), name);
  try {
    return ParseMessages(text);
  } catch (const anelm::Error& error) {
    throw BadInput(fmt::format("{}: {}", name, error.what()));
  }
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
