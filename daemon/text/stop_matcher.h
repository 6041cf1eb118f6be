#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace anelmd {

// Cuts streamed text at the first stop string, however the text is divided. The first is the one
// that ends first, and of those the longest. Not thread-safe.
class StopMatcher {
 public:
  // `stops` are non-empty UTF-8.
  explicit StopMatcher(std::vector<std::string> stops);

  // Takes valid UTF-8 and returns the part that can be shown: nothing of a stop string, nor of
  // what may yet become one. Empty after a match.
  std::string Push(std::string_view text);

  // Returns what was held back, once no more text will come.
  std::string Finish();

  [[nodiscard]] const std::optional<std::string>& matched() const { return matched_; }

 private:
  // A Knuth-Morris-Pratt search.
  struct Search {
    std::string stop;
    std::vector<size_t> borders;  // for each length, the longest shorter prefix that ends it
    size_t length = 0;            // of the longest prefix that ends the text

    [[nodiscard]] size_t Extend(size_t prefix, char byte) const;
  };

  std::vector<Search> searches_;  // longest first
  std::string held_;
  std::optional<std::string> matched_;
};

}  // namespace anelmd
