#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace anelmd {

// Makes error messages fit to publish. The system's may say anything, so it errs towards cutting.
struct Scrubber {
  std::vector<std::string> paths;  // known ones, which may hold any character
  std::vector<std::string> names;  // of the user

  // One line, without the names, or anything from a word with a slash to the end of its clause.
  [[nodiscard]] std::string Scrub(std::string_view text) const;
};

}  // namespace anelmd
