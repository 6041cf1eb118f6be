#include "daemon/hub/gguf_files.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "daemon/model/gguf_names.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kGgufEnding = ".gguf";
constexpr size_t kChoicesInAMessage = 40;

std::string UpperCase(std::string text) {
  absl::AsciiStrToUpper(&text);
  return text;
}

// "dir/Tiny-q4_0-00001-of-00002.gguf" gives "TINY-Q4_0".
std::string StemOf(const std::string& path) {
  const std::string_view ending = GgufParts(path).size() > 1 ? "-00001-of-00002.gguf" : kGgufEnding;
  const std::string name = fs::path(path).filename().string();
  return UpperCase(name.substr(0, name.size() - ending.size()));
}

// By custom a file's name ends with its quantisation.
std::string LastWordOf(const std::string& path) {
  const std::string stem = StemOf(path);
  return stem.substr(stem.find_last_of("-.") + 1);
}

// An underscore may start a word but not end one, or Q4_K would be a word of Q4_K_M.
bool HasWord(const std::string& stem, const std::string& word, bool at_end) {
  for (size_t at = stem.find(word); at != std::string::npos; at = stem.find(word, at + 1)) {
    const size_t end = at + word.size();
    const bool starts = at == 0 || !absl::ascii_isalnum(stem[at - 1]);
    if (starts && (end == stem.size() || (!at_end && (stem[end] == '-' || stem[end] == '.')))) {
      return true;
    }
  }
  return false;
}

std::vector<std::string> Matches(const std::vector<std::string>& models, std::string_view choice) {
  std::vector<std::string> matches;
  if (choice.ends_with(kGgufEnding)) {
    std::string first = GgufParts(std::string(choice)).front();
    if (std::ranges::count(models, first) > 0) matches.push_back(std::move(first));
    return matches;
  }
  const std::string word = UpperCase(std::string(choice));
  for (const bool at_end : {true, false}) {
    for (const std::string& model : models) {
      if (HasWord(StemOf(model), word, at_end)) matches.push_back(model);
    }
    if (!matches.empty()) break;
  }
  // Some repositories have the same model both whole and split.
  const auto is_split = [](const std::string& path) { return GgufParts(path).size() > 1; };
  if (matches.size() == 2 && StemOf(matches[0]) == StemOf(matches[1]) &&
      is_split(matches[0]) != is_split(matches[1])) {
    std::erase_if(matches, is_split);
  }
  return matches;
}

void AddIfModel(const std::string& path, std::set<std::string>& models) {
  if (path.ends_with(kGgufEnding) && !fs::path(path).filename().string().starts_with('.') &&
      StemOf(path).find("MMPROJ") == std::string::npos) {
    models.insert(GgufParts(path).front());
  }
}

std::string Join(const std::vector<std::string>& names) {
  std::string text;
  for (size_t i = 0; i < names.size() && i < kChoicesInAMessage; ++i) {
    text += fmt::format("{}{}", i == 0 ? "" : ", ", names[i]);
  }
  return names.size() > kChoicesInAMessage ? text + " and more" : text;
}

}  // namespace

std::vector<std::string> GgufModelsIn(const Listing& listing) {
  std::set<std::string> models;
  for (const auto& [path, file] : listing) AddIfModel(path, models);
  return {models.begin(), models.end()};
}

std::vector<std::string> GgufModelsIn(const fs::path& snapshot) {
  std::set<std::string> models;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(snapshot, error), end; !error && entry != end;
       entry.increment(error)) {
    AddIfModel(entry->path().lexically_relative(snapshot).string(), models);
  }
  return {models.begin(), models.end()};
}

std::string DescribeChoices(const std::vector<std::string>& models) {
  std::vector<std::string> names;
  for (size_t i = 0; i < models.size() && i <= kChoicesInAMessage; ++i) {
    const std::string word = LastWordOf(models[i]);
    const bool is_enough = !word.empty() && Matches(models, word) == std::vector{models[i]};
    names.push_back(is_enough ? word : models[i]);
  }
  return Join(names);
}

absl::StatusOr<std::string> ChooseGguf(const std::vector<std::string>& models,
                                       std::string_view choice) {
  if (models.empty()) {
    return Error(Reason::kModelNotFound,
                 "it has no GGUF files; leave out ':{}', or name a repository that has them",
                 choice);
  }
  const std::vector<std::string> matches = Matches(models, choice);
  if (matches.size() == 1) return matches.front();
  if (matches.empty()) {
    return Error(Reason::kModelNotFound, "it has no '{}'; after the ':' put one of {}", choice,
                 DescribeChoices(models));
  }
  return Error(Reason::kInvalidRequest,
               "'{}' fits several of its files; after the ':' put one of {}", choice,
               Join(matches));
}

absl::StatusOr<std::vector<RepoFile>> GgufFilesFor(const Listing& listing,
                                                   std::string_view choice) {
  ASSIGN_OR_RETURN(const std::string first, ChooseGguf(GgufModelsIn(listing), choice));
  const std::string word = LastWordOf(first);
  for (const std::string_view kind :
       {"IQ1_", "IQ2_", "IQ3_", "IQ4_", "TQ1_", "TQ2_", "MXFP4", "Q4_0_4_", "Q4_0_8_"}) {
    if (!word.starts_with(kind)) continue;
    return Error(Reason::kModelUnsupported,
                 "anelm does not read the quantisation {}; pick another, such as Q4_K_M or Q8_0",
                 word);
  }
  std::vector<RepoFile> files;
  for (const std::string& part : GgufParts(first)) {
    const auto found = listing.find(part);
    if (found == listing.end()) {
      return Error(Reason::kModelCorrupt,
                   "it lacks {}, a part of that model; pick another file, or tell its authors",
                   part);
    }
    files.push_back(found->second);
  }
  return files;
}

std::optional<std::string> FindWholeGguf(const RepoCache& cache, std::string_view commit,
                                         std::string_view choice) {
  const fs::path snapshot = cache.Snapshot(commit);
  // With the listing, a name means the same whichever files happen to be here.
  const std::optional<Listing> listing = cache.ReadListing(commit);
  const std::vector<std::string> matches =
      Matches(listing ? GgufModelsIn(*listing) : GgufModelsIn(snapshot), choice);
  if (matches.size() != 1) return std::nullopt;
  for (const std::string& part : GgufParts(matches.front())) {
    const std::optional<int64_t> size = SizeOfFile(snapshot / part);
    if (!size || (listing && (!listing->contains(part) || listing->at(part).size != *size))) {
      return std::nullopt;
    }
  }
  return matches.front();
}

}  // namespace anelmd
