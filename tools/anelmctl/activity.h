#pragma once

#include <chrono>
#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "anelm/admin.h"
#include "tools/anelmctl/json.h"

// What `top` shows. Nothing here calls the daemon or writes anywhere.
namespace anelmctl {

// Tokens a second.
struct Rates {
  double computed = 0;
  double cached = 0;
  double generated = 0;
};

struct Workload {
  anelm::Activity totals;
  std::optional<Rates> rates;  // unset without an earlier reading
};

struct Reading {
  anelm::DaemonStatus status;
  std::chrono::nanoseconds interval{};  // by the daemon's clock
  // The busiest come first.
  std::vector<Workload> apps;
  std::vector<Workload> models;  // with those that are loaded and were never used
};

// `before` must come from the same run of the daemon.
Reading Compare(const std::optional<anelm::ActivityReport>& before,
                const anelm::ActivityReport& now, const anelm::DaemonStatus& status);

// Harmless text. To fit in `lines`, the least busy apps and models are only counted.
std::string FormatReading(const Reading& reading,
                          size_t lines = std::numeric_limits<size_t>::max());

Json ToJson(const Reading& reading);

}  // namespace anelmctl
