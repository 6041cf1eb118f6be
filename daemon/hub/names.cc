#include "daemon/hub/names.h"

#include <algorithm>

namespace anelmd {
namespace {

constexpr size_t kMaxNameBytes = 4096;
constexpr size_t kMaxIdPartBytes = 96;
constexpr size_t kMaxFileNameBytes = 255;
constexpr std::string_view kExample = "HuggingFaceTB/SmolLM2-135M-Instruct";
constexpr size_t kNowhere = std::string_view::npos;

bool IsControl(char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7F'; }

bool IsWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == kNowhere;
}

bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Removes and returns the text up to the next slash.
std::string_view TakeSegment(std::string_view& text) {
  const std::string_view segment = text.substr(0, text.find('/'));
  text.remove_prefix(std::min(text.size(), segment.size() + 1));
  return segment;
}

bool IsIdPart(std::string_view part) {
  return !part.empty() && part.size() <= kMaxIdPartBytes && IsWordCharacter(part.front()) &&
         IsWordCharacter(part.back()) && part.find("--") == kNowhere &&
         part.find("..") == kNowhere && std::ranges::all_of(part, [](char c) {
           return IsWordCharacter(c) || c == '-' || c == '.';
         });
}

bool IsRepoId(std::string_view id) {
  const size_t slash = id.find('/');
  return (slash == kNowhere || IsIdPart(id.substr(0, slash))) && IsIdPart(id.substr(slash + 1)) &&
         !id.ends_with(".git");
}

// Turns the address of a page of a repository into "owner/name[@revision][:file.gguf]". Other
// text is kept.
std::string WithoutHubAddress(std::string_view name) {
  std::string_view rest = name;
  if (!Consume(rest, "https://")) Consume(rest, "http://");
  Consume(rest, "www.");
  if (!Consume(rest, "huggingface.co/") && !Consume(rest, "hf.co/")) return std::string(name);
  rest = rest.substr(0, rest.find_first_of("?#"));
  if (rest.find_first_of("@:") != kNowhere) return std::string(rest);

  std::string id(TakeSegment(rest));
  if (!rest.empty()) id += fmt::format("/{}", TakeSegment(rest));
  if (id.ends_with(".git")) id.resize(id.rfind('.'));
  const std::string_view page = TakeSegment(rest);
  if (rest.empty() || (page != "tree" && page != "blob" && page != "resolve" && page != "commit")) {
    return id;
  }
  const bool pull_request = Consume(rest, "refs%2Fpr%2F") || Consume(rest, "refs/pr/");
  id += fmt::format("@{}{}", pull_request ? "refs/pr/" : "", TakeSegment(rest));
  return rest.ends_with(".gguf") ? fmt::format("{}:{}", id, rest) : id;
}

// Turns "id:choice@revision" into "id@revision:choice". Other text is kept.
std::string WithRevisionFirst(std::string name) {
  const size_t colon = name.find(':');
  const size_t at = name.find('@');
  if (colon < at && at != kNowhere && !name.ends_with(".gguf")) {
    std::ranges::rotate(name.begin() + colon, name.begin() + at, name.end());
  }
  return name;
}

absl::StatusOr<RepoName> ParseRepoName(std::string_view name) {
  const size_t colon = name.find(':');
  const std::string_view repo = name.substr(0, colon);
  const std::string_view gguf = colon == kNowhere ? "" : name.substr(colon + 1);
  const size_t at = repo.find('@');
  const std::string_view id = repo.substr(0, at);
  const std::string_view revision = at == kNowhere ? kDefaultRevision : repo.substr(at + 1);

  if (name.find("://") != kNowhere) {
    return Error(Reason::kInvalidRequest,
                 "'{}' is not an address on huggingface.co; give a repo id such as {}, and set "
                 "HF_ENDPOINT for the daemon to use another Hub",
                 name, kExample);
  }
  if (colon != kNowhere && repo.find_first_of("/@") == kNowhere) {
    return Error(Reason::kInvalidRequest,
                 "'{}' looks like an Ollama name; give a Hugging Face repo id such as {}", name,
                 kExample);
  }
  if (id.starts_with('.') || id.starts_with('~') || id.ends_with('/') ||
      (id.ends_with(".gguf") && colon == kNowhere) || std::ranges::count(id, '/') > 1) {
    return Error(Reason::kInvalidRequest,
                 "'{}' looks like a relative path, and the daemon does not share your working "
                 "folder; make it absolute, or give a repo id such as {}",
                 name, kExample);
  }
  if (!IsRepoId(id)) {
    return Error(Reason::kInvalidRequest,
                 "'{}' is not a valid repo id; give owner/name in letters, digits, '-', '_' and "
                 "'.', such as {}, or the absolute path of a folder",
                 name, kExample);
  }
  if (!IsSafeRelativePath(revision)) {
    return Error(Reason::kInvalidRequest,
                 "'{}' has no valid revision; put a branch, tag or commit after the '@'", name);
  }
  if (colon != kNowhere && !IsSafeRelativePath(gguf)) {
    return Error(
        Reason::kInvalidRequest,
        "'{}' has no valid file; put a GGUF file's path, or a quantisation such as Q4_K_M, "
        "after the ':'",
        name);
  }
  return RepoName{std::string(id), std::string(revision), at != kNowhere, std::string(gguf)};
}

}  // namespace

std::string RepoName::ToString() const {
  // With no owner and no revision it would read as one of Ollama's names.
  const bool bare = revision == kDefaultRevision && (gguf.empty() || id.find('/') != kNowhere);
  return fmt::format("{}{}{}{}{}", id, bare ? "" : "@", bare ? "" : revision,
                     gguf.empty() ? "" : ":", gguf);
}

absl::StatusOr<ModelName> ParseModelName(std::string_view name) {
  if (name.size() > kMaxNameBytes) {
    return Error(Reason::kInvalidRequest,
                 "the model's name has {} bytes, over the limit of {}; give a repo id or a folder",
                 name.size(), kMaxNameBytes);
  }
  // A folder's name may really end in a space.
  if (!name.starts_with('/')) name = WithoutOuterSpace(name);
  if (name.empty()) {
    return Error(Reason::kInvalidRequest,
                 "no model was named; give a repo id such as {}, or the absolute path of a folder",
                 kExample);
  }
  if (std::ranges::any_of(name, IsControl)) {
    return Error(Reason::kInvalidRequest, "the model's name holds a control character; remove it");
  }
  if (name.starts_with('/')) return ModelName(std::filesystem::path(name));
  ASSIGN_OR_RETURN(RepoName repo, ParseRepoName(WithRevisionFirst(WithoutHubAddress(name))));
  return ModelName(std::move(repo));
}

bool IsSafeRelativePath(std::string_view path) {
  if (path.empty() || path.ends_with('/') || std::ranges::any_of(path, IsControl)) return false;
  while (!path.empty()) {
    const std::string_view segment = TakeSegment(path);
    if (segment.empty() || segment == "." || segment == ".." ||
        segment.size() > kMaxFileNameBytes) {
      return false;
    }
  }
  return true;
}

bool IsSha1(std::string_view text) { return IsHex(text, 40); }
bool IsSha256(std::string_view text) { return IsHex(text, 64); }

std::string_view WithoutOuterSpace(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

}  // namespace anelmd
