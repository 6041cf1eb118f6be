#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace anelmd {

// Cuts streamed text at the first stop string, however the text is divided. Not thread-safe.
class StopMatcher {
 public:
  // `stops` are non-empty UTF-8.
  explicit StopMatcher(std::vector<std::string> stops);

  // Takes valid UTF-8 and returns the part that can be shown: nothing of a stop string, nor of
  // what may yet become one. Empty after a match.
  std::string Push(std::string_view text);

  // Returns what was held back, once no more text will come.
  std::string Finish();

  [[nodiscard]] const std::optional<std::string>& matched() const;
};

}  // namespace anelmd
