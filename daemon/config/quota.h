#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/caller.h"

namespace anelmd {

struct Limits;

// What some callers may have, all together.
struct Quota {
  template <typename Number>
  struct Bound {
    Number most = std::numeric_limits<Number>::max();
    std::string setting;  // that raises it, such as "limits.calls_per_app"
  };

  std::string key;     // the same for all who share it, and for nobody else
  std::string holder;  // for messages, such as "the app 'notes'"
  Bound<int> connections, calls, sessions;
  Bound<int64_t> kv_bytes;
};

// The quotas that a caller must keep within, widest first: its user's, its executable's, and its
// label's if it has declared one. So a label can only divide what its executable has.
std::vector<Quota> QuotasOf(const Limits& limits, const Caller& caller);

// Turns amounts by Quota::key, each of which includes those nested in it, into each app's own
// amount, by user id and app.
std::map<std::pair<uint32_t, std::string>, int64_t> SplitByApp(
    const std::map<std::string, int64_t>& by_key);

}  // namespace anelmd
