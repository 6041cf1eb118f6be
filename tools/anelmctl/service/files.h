#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>

// Failures throw anelm::Error.
namespace anelmctl::service {

namespace fs = std::filesystem;

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
};

struct File {
  fs::path path;
  std::string text;
  mode_t mode = 0644;
  bool secret = false;  // never printed
};

bool Exists(const fs::path& path);
bool IsProgram(const fs::path& path);

// With its links followed, as far as it exists.
fs::path Resolved(const fs::path& path);

// Whether `path` is `folder` or lies in it, going by their spelling.
bool IsWithin(const fs::path& path, const fs::path& folder);

// Nothing if the file is missing, or this user may not read it.
std::optional<std::string> ReadFile(const fs::path& path);

// Whether the file is on disk with this text and mode, and is this user's.
bool IsWritten(const File& file);

// Replaces the file in one step. It is never more open than its mode, even for a moment.
void WriteFile(const File& file);

// A missing file is no failure.
void RemoveFile(const fs::path& path);

// Leaves an existing folder as it is. New parents get 0755.
void MakeFolder(const fs::path& path, mode_t mode);

void SetOwner(const fs::path& path, const Account& owner);

}  // namespace anelmctl::service
