#include "daemon/loader/scrubber.h"

#include <algorithm>
#include <functional>

#include "absl/strings/ascii.h"

namespace anelmd {
namespace {

void ReplaceWord(std::string& text, std::string_view word, std::string_view replacement) {
  if (word.empty()) return;
  const auto in_word = [&](size_t at) { return at < text.size() && absl::ascii_isalnum(text[at]); };
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at)) {
    if ((at > 0 && in_word(at - 1)) || in_word(at + word.size())) {
      ++at;
    } else {
      text.replace(at, word.size(), replacement);
      at += replacement.size();
    }
  }
}

}  // namespace

std::string Scrubber::Scrub(std::string_view text) const {
  std::string out(text);
  std::vector<std::string> longest_first = paths;
  std::ranges::sort(longest_first, std::greater(), [](const auto& path) { return path.size(); });
  for (const std::string& path : longest_first) ReplaceWord(out, path, "/");

  for (size_t slash = out.find('/'); slash != std::string::npos; slash = out.find('/')) {
    const size_t space = out.find_last_of(" \n", slash);
    const size_t begin = space == std::string::npos ? 0 : space + 1;
    const size_t end =
        std::min({out.find(": ", slash), out.find("; ", slash), out.find('\n', slash), out.size()});
    out.replace(begin, end - begin, "<path>");
  }
  for (const std::string& name : names) ReplaceWord(out, name, "<user>");
  std::ranges::replace_if(out, absl::ascii_iscntrl, ' ');
  return out;
}

Scrubber ScrubberFor(const Settings& settings, const Environment& environment,
                     const std::filesystem::path& library) {
  const std::filesystem::path home = environment.Home().value_or("");
  return {.paths = {settings.state_dir.string(), settings.hub.cache.string(), library.string(),
                    home.string()},
          .names = {environment.Get("USER").value_or(""), environment.Get("LOGNAME").value_or(""),
                    home.filename().string()}};
}

}  // namespace anelmd
