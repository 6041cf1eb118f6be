#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

// What a commit holds, and the JSON that tells of it.

namespace anelmd {

struct RepoFile {
  std::string path;  // safe to join to a folder
  int64_t size = 0;
  // The blob's name: the SHA-256 of a large file, or git's SHA-1 of a small one. Empty where the
  // Hub withholds it, as it does in a gated repository.
  std::string hash;
};

// A commit's files, by path.
using Listing = std::map<std::string, RepoFile, std::less<>>;

// The commit in the Hub's description of a revision.
std::optional<std::string> ParseCommit(std::string_view json);

// One page of the Hub's listing. Files whose paths are not safe are left out.
std::optional<Listing> ParseListingPage(std::string_view json);

// The format of the cache's trees/{commit}.json.
std::optional<Listing> ParseStoredListing(std::string_view json);
std::string FormatStoredListing(const Listing& listing);

// Whether the text of a tokenizer_config.json carries a chat template.
bool HasChatTemplate(std::string_view tokenizer_config_json);

}  // namespace anelmd
