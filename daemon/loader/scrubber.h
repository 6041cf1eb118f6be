#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/config/settings.h"
#include "daemon/platform/environment.h"

namespace anelmd {

// Makes error messages fit to publish. The system's may say anything, so it errs towards cutting.
struct Scrubber {
  std::vector<std::string> paths;  // known ones, which may hold any character
  std::vector<std::string> names;  // of the user

  // One line, without the names, or anything from a word with a slash to the end of its clause.
  [[nodiscard]] std::string Scrub(std::string_view text) const;
};

// One that knows this daemon's user and folders, and the path of its runtime `library`.
Scrubber ScrubberFor(const Settings& settings, const Environment& environment,
                     const std::filesystem::path& library);

}  // namespace anelmd
