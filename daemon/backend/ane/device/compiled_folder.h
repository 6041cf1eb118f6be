#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/base/status.h"

namespace anelmd::ane {

// Where the system keeps one program's compiled bundle, with a stamp that says what it was made of.
class CompiledFolder {
 public:
  // `system` names whatever else a bundle depends on. Fails if `program` has no model.mil.
  static absl::StatusOr<CompiledFolder> Of(const std::filesystem::path& program,
                                           std::string_view system);

  [[nodiscard]] const std::filesystem::path& source() const { return source_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // The bundle, if it was made of these files on this system. It is not offered again until
  // Stamp(), so a bundle that crashes the process does so only once.
  [[nodiscard]] std::optional<std::filesystem::path> TakeBundle() const;

  // Leaves the folder present and empty.
  absl::Status Clear() const;

  // Best effort: without a stamp, the next load compiles.
  void Stamp() const;

 private:
  CompiledFolder() = default;

  std::filesystem::path source_;
  std::filesystem::path path_;
  std::string stamp_;
};

}  // namespace anelmd::ane
