#pragma once

#include <string>
#include <string_view>

#include "daemon/base/status.h"
#include "daemon/hub/model_options.h"

namespace anelmd {

// What a session stores in order to find its model again, whatever the name comes to mean.
struct Pin {
  std::string name;         // as ModelLocation::name has it
  std::string revision;     // the commit of a Hub model, or
  std::string fingerprint;  // that of a folder's files
  ModelOptions options;
  bool sponsored = false;  // an alias named it, so its download counts against nobody

  // A name for this very revision, or the folder.
  [[nodiscard]] std::string ExactName() const;
  [[nodiscard]] bool HasSameFiles(const Pin& other) const;

  friend bool operator==(const Pin&, const Pin&) = default;
};

// One line of JSON, with a format version. Every later release must read it.
std::string FormatPin(const Pin& pin);

// STORE_CORRUPT for text that is damaged, or from a newer release.
absl::StatusOr<Pin> ParsePin(std::string_view text);

}  // namespace anelmd
