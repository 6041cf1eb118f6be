#pragma once

#include <optional>
#include <string>
#include <vector>

#include "anelm/admin.h"
#include "tools/bench/ceiling.h"
#include "tools/bench/workload.h"

namespace anelm_bench {

// What was measured on.
struct Setting {
  anelm::DaemonStatus daemon;
  anelm::ModelInfo model;  // while loaded
  std::optional<Ceiling> ceiling;
};

struct PeerTimes {
  bool flash_attention = false;
  std::vector<double> seconds;
};

// Every list of seconds has one entry for each round, and at least one.
struct Outcome {
  Workload workload;
  std::vector<double> seconds;
  std::vector<PeerTimes> peers;
};

// A peer counts with the setting that has the better median. The ratio to it is the median of each
// round's own, since a machine's speed drifts.
std::string FormatHeading(const Setting& setting);
std::string FormatRow(const Setting& setting, const Outcome& outcome);
std::string FormatJson(const Setting& setting, const std::vector<Outcome>& outcomes);

}  // namespace anelm_bench
