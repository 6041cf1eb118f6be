#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "daemon/loader/ane_workers.h"
#include "daemon/loader/self_test_report.h"

// Small programs that put questions to the Neural Engine, for the self-test.
namespace anelmd {

// The budget that a bench's device needs, for finding the system's cap on loaded programs.
inline constexpr int kProbedPrograms = 48;

struct ProbeBench {
  Workers& workers;
  ane::Device& device;
  std::filesystem::path folder;  // for the programs
  const Cancellation& cancellation;
  // Whether nothing is being served, so that a probe may fill the device or fail to compile.
  bool idle = false;
  // Whether to go past the published limits, to find the true ones.
  bool exceed_limits = false;
  // Whether times mean anything.
  bool timed = false;
};

struct Answer {
  Outcome outcome = Outcome::kUnsettled;
  std::string text;
};

struct Probe {
  std::string_view id;
  std::string_view question;
  // Fails if something that anelm relies on does. The answer holds no error's text.
  absl::StatusOr<Answer> (*run)(const ProbeBench&);
};

// If the first fails, no program runs at all.
std::span<const Probe> Probes();

}  // namespace anelmd
