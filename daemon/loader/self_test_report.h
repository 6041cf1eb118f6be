#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

// admin.proto documents each field.
namespace anelmd {

enum class Outcome : uint8_t { kPassed, kFailed, kMeasured, kUnsettled };

struct Finding {
  std::string id;
  std::string question;
  Outcome outcome = Outcome::kUnsettled;
  std::string answer;
};

struct SelfTestReport {
  std::string chip;
  std::string os_build;
  bool simulated = false;
  std::vector<Finding> findings;

  [[nodiscard]] bool passed() const {
    return std::ranges::count(findings, Outcome::kFailed, &Finding::outcome) == 0;
  }
};

}  // namespace anelmd
