#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "daemon/backend/ane/compiler/program.h"
#include "daemon/base/files.h"

namespace anelmd {

// The folder of one model's programs, locked against every other user while this lives.
class ProgramRoot {
 public:
  ProgramRoot(std::filesystem::path path, UniqueFd lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // Deletes what has a name that starts with `prefix`, so that it is written and compiled anew.
  void Discard(std::string_view prefix = {}) const;

  // The form that was the faster on `system`. A lost or damaged file means that none is known.
  [[nodiscard]] std::optional<ane::Form> RecallForm(std::string_view system) const;
  void RememberForm(std::string_view system, ane::Form form) const;

 private:
  std::filesystem::path path_;
  UniqueFd lock_;
};

// Keeps programs between runs, in folders that only the daemon's user can read. Any number of
// threads and daemons may share one.
class ProgramStore {
 public:
  ProgramStore(std::filesystem::path folder, int64_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  // The same folder for the same key, unless that one is in use. First drops the least recently
  // used of those that are not, until `bytes` for this one fit the bound.
  [[nodiscard]] absl::StatusOr<std::shared_ptr<const ProgramRoot>> Open(std::string_view key,
                                                                        int64_t bytes) const;

 private:
  void Trim(const std::filesystem::path& growing, int64_t bytes) const;

  const std::filesystem::path folder_;
  const int64_t max_bytes_;
};

}  // namespace anelmd
