#include "tools/anelmctl/completion.h"

#include <algorithm>
#include <cctype>
#include <utility>

namespace anelmctl {
namespace {

const OptionInfo* FindFlag(const CommandInfo& command, std::string_view word) {
  for (const OptionInfo& flag : command.flags) {
    if (std::find(flag.names.begin(), flag.names.end(), word) != flag.names.end()) return &flag;
  }
  return nullptr;
}

const CommandInfo* FindSubcommand(const CommandInfo& command, std::string_view word) {
  for (const CommandInfo& subcommand : command.subcommands) {
    if (subcommand.name == word) return &subcommand;
  }
  return nullptr;
}

void ExpectValue(std::string_view type, Expectation& expected) {
  expected.models = type == "MODEL";
  expected.aliases = expected.models || type == "ALIAS";
  expected.sessions = type == "SESSION";
  expected.requests = type == "REQUEST";
  expected.keys = type == "KEY";
  expected.files = expected.models || type == "FILE" || type == "PATH" || type == "DIR";
  if (type.find('|') == std::string_view::npos) return;
  for (size_t start = 0; start < type.size();) {
    const size_t end = std::min(type.find('|', start), type.size());
    expected.candidates.push_back({std::string(type.substr(start, end - start))});
    start = end + 1;
  }
}

// Follows a command line word by word, as the parser would.
class Walk {
 public:
  explicit Walk(const CommandInfo& root) : command_(&root) {}

  void Pass(const std::string& word) {
    if (awaiting_ != nullptr) {
      Remember(*std::exchange(awaiting_, nullptr), word);
    } else if (only_positionals_ || word.size() < 2 || word[0] != '-') {
      const CommandInfo* subcommand = TakesSubcommand() ? FindSubcommand(*command_, word) : nullptr;
      if (subcommand != nullptr) command_ = subcommand;
      if (subcommand == nullptr) ++positionals_;
    } else if (word == "--") {
      only_positionals_ = true;
    } else if (const OptionInfo* flag = FindFlag(*command_, word.substr(0, word.find('=')))) {
      const size_t equals = word.find('=');
      if (equals != std::string::npos) Remember(*flag, word.substr(equals + 1));
      if (equals == std::string::npos && !flag->type.empty()) awaiting_ = flag;
    }
  }

  Expectation End(const std::string& word) && {
    if (awaiting_ != nullptr) {
      ExpectValue(awaiting_->type, expected_);
    } else if (only_positionals_ || !word.starts_with('-')) {
      ExpectPositional();
    } else if (const size_t equals = word.find('='); equals != std::string::npos) {
      const OptionInfo* flag = FindFlag(*command_, word.substr(0, equals));
      if (flag != nullptr) ExpectValue(flag->type, expected_);
      expected_.flag = word.substr(0, equals + 1);
    } else {
      for (const OptionInfo& flag : command_->flags) {
        expected_.candidates.push_back({flag.names.front(), flag.help});
      }
    }
    return std::move(expected_);
  }

 private:
  [[nodiscard]] bool TakesSubcommand() const { return positionals_ == 0 && !only_positionals_; }

  void Remember(const OptionInfo& flag, const std::string& value) {
    if (flag.names.front() == "--socket") expected_.client.socket = value;
    if (flag.names.front() == "--app") expected_.client.app = value;
    if (flag.names.front() == "--api-key-file") expected_.key_file = value;
  }

  void ExpectPositional() {
    const std::vector<OptionInfo>& positionals = command_->positionals;
    if (positionals_ < positionals.size()) {
      ExpectValue(positionals[positionals_].type, expected_);
    } else if (!positionals.empty() && positionals.back().repeats) {
      ExpectValue(positionals.back().type, expected_);
    }
    if (!TakesSubcommand()) return;
    for (const CommandInfo& subcommand : command_->subcommands) {
      expected_.candidates.push_back({subcommand.name, subcommand.summary});
    }
  }

  const CommandInfo* command_;
  const OptionInfo* awaiting_ = nullptr;  // the flag whose value comes next
  size_t positionals_ = 0;
  bool only_positionals_ = false;
  Expectation expected_;
};

}  // namespace

Expectation Expect(const CommandInfo& root, std::span<const std::string> words) {
  if (words.size() > 1 && words.front() == "help") words = words.subspan(1);
  Walk walk(root);
  for (const std::string& word : words.first(words.size() - 1)) walk.Pass(word);
  return std::move(walk).End(words.back());
}

ShellLine SplitShellLine(std::string_view line, char open_quote) {
  ShellLine split{.words = {""}, .open_quote = open_quote};
  bool in_word = false;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (split.open_quote == '\0' && (c == ' ' || c == '\t' || c == '\n')) {
      if (std::exchange(in_word, false)) split.words.emplace_back();
      continue;
    }
    in_word = true;
    const std::string_view next = line.substr(i + 1, 1);
    const bool escapes =
        split.open_quote == '\0' ||
        (split.open_quote == '"' && next.find_first_of("\"\\$`") != std::string_view::npos);
    if (c == '\\' && escapes) {
      split.words.back() += next;
      ++i;
    } else if (c == split.open_quote) {
      split.open_quote = '\0';
    } else if (split.open_quote == '\0' && (c == '"' || c == '\'')) {
      split.open_quote = c;
    } else {
      split.words.back() += c;
    }
  }
  return split;
}

std::string QuoteForShell(std::string_view text, char open_quote) {
  constexpr std::string_view kHarmless = "%+,-./:=@_";
  constexpr std::string_view kActiveInDoubleQuotes = "\"\\$`!";
  std::string quoted;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (open_quote == '\0') {
      const bool plain =
          byte >= 0x80 || std::isalnum(byte) != 0 || kHarmless.find(c) != std::string_view::npos;
      if (!plain) quoted += '\\';
      quoted += c;
    } else if (c == open_quote ||
               (open_quote == '"' && kActiveInDoubleQuotes.find(c) != std::string_view::npos)) {
      // Outside the quotes, since nothing within them escapes ' or !.
      quoted += {open_quote, '\\', c, open_quote};
    } else {
      quoted += c;
    }
  }
  return quoted;
}

}  // namespace anelmctl
