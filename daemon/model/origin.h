#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "daemon/base/files.h"
#include "daemon/base/status.h"

namespace anelmd {

// Which file some bytes come from, and its state when it was opened.
struct Origin {
  std::filesystem::path path;  // with no links in it
  std::string stamp;           // as FileStamp() gives it

  friend bool operator==(const Origin&, const Origin&) = default;
};

// OpenFile(), for a source that knows its origin.
absl::StatusOr<std::shared_ptr<const ByteSource>> OpenWithOrigin(const std::filesystem::path& path);

// Null for a source that was made in any other way. It lives as long as the source.
const Origin* OriginOf(const ByteSource& source);

}  // namespace anelmd
