#pragma once

#include <cstdint>
#include <filesystem>

#include "daemon/base/status.h"

namespace anelmd {

// How much one user has downloaded, in a file that lasts across restarts. Only one thread at a
// time may use a user's.
class DownloadQuota {
 public:
  // The file is `folder`/UID.json.
  DownloadQuota(const std::filesystem::path& folder, uint32_t uid, int64_t limit_bytes);

  // LIMIT_EXCEEDED, with both numbers, unless `bytes` more are allowed. Also fails if they could
  // not be counted.
  absl::Status Check(int64_t bytes) const;

  absl::Status Add(int64_t bytes) const;

 private:
  [[nodiscard]] absl::StatusOr<int64_t> Used() const;

  std::filesystem::path file_;
  uint32_t uid_;
  int64_t limit_;
};

}  // namespace anelmd
