// Shell completion. The scripts know no command: at each Tab they ask `anelmctl __complete SHELL`,
// which prints "files" or "words", and then one candidate to a line.

#include <cstdlib>

#include "tools/anelmctl/completion.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/key.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

// For bash 3.2, which macOS has. Each release splits COMP_WORDS in its own way, so we get the line.
constexpr std::string_view kBashScript = R"sh(_anelmctl() {
  local program=$1 kind line
  [[ $program != \~/* ]] || program=$HOME/${program:2}
  COMPREPLY=()
  {
    IFS= read -r kind
    while IFS= read -r line; do COMPREPLY+=("$line"); done
  } <<<"$("$program" __complete bash "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)"
  if [[ $kind != files ]] && ((BASH_VERSINFO[0] >= 4)); then compopt +o default 2>/dev/null; fi
  return 0
}
complete -o default -F _anelmctl anelmctl
)sh";

// Works through eval, and as the file _anelmctl in $fpath.
constexpr std::string_view kZshScript = R"sh(#compdef anelmctl
_anelmctl() {
  local program=${(Q)words[1]}
  local -a lines candidates
  [[ $program != \~/* ]] || program=$HOME/${program:2}
  lines=("${(@f)$("$program" __complete zsh "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
  candidates=("${(@)lines[2,-1]}")
  (( $#candidates )) && _describe -t values value candidates && return 0
  [[ $lines[1] == files ]] || return 1
  compset -P 1 '--[a-z-]##='
  _files
}
if [[ $funcstack[1] == _anelmctl ]]; then
  _anelmctl "$@"
else
  (( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
  compdef _anelmctl anelmctl
fi
)sh";

// The shell has not done so yet.
std::string ExpandHome(std::string path) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && path.starts_with("~/")) path.replace(0, 1, home);
  return path;
}

void AddNames(Expectation& expected) {
  anelm::ClientOptions& options = expected.client;
  options.socket = ExpandHome(options.socket);
  options.timeout = std::chrono::seconds(2);
  std::vector<Candidate>& found = expected.candidates;
  try {
    if (expected.keys) {
      for (const std::string& name : KeyNames(ExpandHome(expected.key_file)))
        found.push_back({name});
    }
    const anelm::Client client(options);
    if (expected.aliases) {
      for (const anelm::Alias& alias : client.ListAliases())
        found.push_back({alias.name, alias.model});
    }
    if (expected.models) {
      for (const anelm::ModelInfo& model : client.ListModels()) found.push_back({model.name});
    }
    if (expected.sessions) {
      for (const anelm::SessionInfo& session : client.ListSessions()) {
        found.push_back({session.name.empty() ? session.id : session.name, session.model});
      }
    }
    if (expected.requests) {
      for (const anelm::RequestInfo& request : client.ListRequests()) {
        found.push_back({std::to_string(request.id), request.app});
      }
    }
  } catch (const anelm::Error&) {  // NOLINT(bugprone-empty-catch): a Tab is no time to complain.
  }
}

Expectation Gather(std::span<const std::string> words) {
  Expectation expected = Expect(DescribeCommands(), words);
  AddNames(expected);
  // A name with a control character would drive the terminal, or make two lines.
  std::erase_if(expected.candidates, [](const Candidate& c) { return OneLine(c.word) != c.word; });
  for (Candidate& candidate : expected.candidates) candidate.word.insert(0, expected.flag);
  return expected;
}

std::string FirstLine(const Expectation& expected) {
  return expected.files ? "files\n" : "words\n";
}

// Bash replaces only `tail`, the end of the last word after any : = @ or open quote, and inserts
// a candidate as it is.
std::string ForBash(const std::string& line, const std::string& tail) {
  const ShellLine split = SplitShellLine(line);
  if (split.words.size() < 2) return "words\n";
  const std::string& typed = split.words.back();
  const size_t replaced = SplitShellLine(tail, split.open_quote).words.back().size();
  const Expectation expected = Gather(std::span(split.words).subspan(1));
  std::string out = FirstLine(expected);
  // A loaded folder would hide its neighbours, since bash offers files only where we offer nothing.
  if (replaced > typed.size() || (expected.files && typed.starts_with('/'))) return out;
  for (const Candidate& candidate : expected.candidates) {
    if (!candidate.word.starts_with(typed)) continue;
    out += QuoteForShell(candidate.word.substr(typed.size() - replaced), split.open_quote) + '\n';
  }
  return out;
}

// Zsh matches and quotes by itself. _describe takes "word:help".
std::string ForZsh(std::span<const std::string> words) {
  const auto escaped = [](std::string_view text) {
    std::string out;
    for (const char c : text) out += c == ':' || c == '\\' ? std::string{'\\', c} : std::string{c};
    return out;
  };
  const Expectation expected = Gather(words);
  std::string out = FirstLine(expected);
  if (expected.files && words.back().starts_with('/')) return out;
  for (const auto& [word, help] : expected.candidates) {
    out += escaped(word) + (help.empty() ? "" : ':' + escaped(OneLine(help))) + '\n';
  }
  return out;
}

}  // namespace

int PrintCompletionScript(const Arguments& arguments, const anelm::Client& /*client*/,
                          Console& console) {
  const std::string_view script = arguments.text == "bash" ? kBashScript : kZshScript;
  console.Print(console.json() ? Json::Object({{"script", script}}).Dump() + '\n'
                               : std::string(script));
  return 0;
}

int Complete(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const std::vector<std::string>& words = arguments.words;
  if (words.size() == 3 && words[0] == "bash") {
    console.Print(ForBash(words[1], words[2]));
  } else if (words.size() >= 2 && words[0] == "zsh") {
    console.Print(ForZsh(std::span(words).subspan(1)));
  } else {
    throw UsageError("__complete is for the scripts that `anelmctl completion` prints");
  }
  return 0;
}

}  // namespace anelmctl
