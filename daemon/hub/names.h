#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <variant>

#include "daemon/base/status.h"

namespace anelmd {

inline constexpr std::string_view kDefaultRevision = "main";

// A repository on the Hub, at a branch, tag or commit. Every part is safe to use in a path.
struct RepoName {
  std::string id;
  std::string revision;
  bool revision_given = false;  // else it is the default
  std::string gguf;             // a GGUF file's path or a quantisation's name; else empty

  // The id, with "@revision" unless that is the default, and ":gguf" if there is one.
  [[nodiscard]] std::string ToString() const;
};

using ModelName = std::variant<RepoName, std::filesystem::path>;

// Reads a repo id, the address of its page, or an absolute path. Does not look at the disk.
absl::StatusOr<ModelName> ParseModelName(std::string_view name);

// Whether joining `path` to a folder can only name something inside it.
bool IsSafeRelativePath(std::string_view path);

// Lower-case hexadecimal, as the Hub writes them. Commits are SHA-1s.
bool IsSha1(std::string_view text);
bool IsSha256(std::string_view text);

std::string_view WithoutOuterSpace(std::string_view text);

}  // namespace anelmd
