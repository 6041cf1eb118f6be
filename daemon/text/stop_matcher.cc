#include "daemon/text/stop_matcher.h"

#include <algorithm>
#include <utility>

namespace anelmd {

size_t StopMatcher::Search::Extend(size_t prefix, char byte) const {
  while (prefix > 0 && stop[prefix] != byte) prefix = borders[prefix];
  return stop[prefix] == byte ? prefix + 1 : 0;
}

StopMatcher::StopMatcher(std::vector<std::string> stops) {
  std::sort(stops.begin(), stops.end(),
            [](const std::string& a, const std::string& b) { return a.size() > b.size(); });
  for (std::string& stop : stops) {
    if (stop.empty()) continue;
    Search search{.stop = std::move(stop)};
    search.borders.resize(search.stop.size());
    for (size_t length = 2; length < search.stop.size(); ++length) {
      search.borders[length] = search.Extend(search.borders[length - 1], search.stop[length - 1]);
    }
    searches_.push_back(std::move(search));
  }
}

std::string StopMatcher::Push(std::string_view text) {
  if (matched_) return {};
  for (const char byte : text) {
    held_ += byte;
    for (Search& search : searches_) {
      search.length = search.Extend(search.length, byte);
      if (search.length == search.stop.size()) {
        matched_ = search.stop;
        held_.resize(held_.size() - search.length);
        return Finish();
      }
    }
  }
  size_t doubtful = 0;
  for (const Search& search : searches_) doubtful = std::max(doubtful, search.length);
  std::string shown = held_.substr(0, held_.size() - doubtful);
  held_.erase(0, shown.size());
  return shown;
}

std::string StopMatcher::Finish() {
  for (Search& search : searches_) search.length = 0;
  return std::exchange(held_, {});
}

}  // namespace anelmd
