#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/base/status.h"
#include "daemon/model/json.h"

// Reading a model's files, and saying what is wrong when they are not what their names promise.
// Private to this folder.
namespace anelmd {

// MODEL_CORRUPT: "`file` `problem`; delete it and download it again".
absl::Status Damaged(std::string_view file, std::string_view problem);

// Refuses what a failed download leaves behind: nothing, a Git LFS pointer or a web page.
// `start` is the file's first bytes.
absl::Status CheckNotPlaceholder(std::string_view start, std::string_view file);

// The same for a text file, which must also not be blank or UTF-16.
absl::Status CheckTextContent(std::string_view text, std::string_view file);

// True unless the name is known to be free, so that opening a dangling link explains it.
bool HasEntry(const std::filesystem::path& path);

// The sorted names in a folder that end with `suffix`, without hidden ones.
std::vector<std::string> NamesEndingWith(const std::filesystem::path& folder,
                                         std::string_view suffix);

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenModelFile(const std::filesystem::path& path);

// Without its byte-order mark.
absl::StatusOr<std::string> ReadModelText(const std::filesystem::path& path, int64_t max_bytes);

// An absent value if there is no such file.
absl::StatusOr<Json> ReadOptionalJson(const std::filesystem::path& path);

// Each says what the folder holds in place of the missing part, and what to do about it.
absl::Status ExplainMissingConfig(const std::filesystem::path& folder);
absl::Status ExplainMissingTokenizer(const std::filesystem::path& folder);
absl::Status ExplainMissingWeights(const std::filesystem::path& folder);

}  // namespace anelmd
