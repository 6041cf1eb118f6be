#pragma once

#include <string>
#include <vector>

namespace anelm {

enum class Outcome {
  kUnknown = 0,    // newer than this SDK
  kPassed = 1,     // something that anelm relies on works
  kFailed = 2,     // or does not
  kMeasured = 3,   // a fact about this machine
  kUnsettled = 4,  // the answer says why
};

struct Finding {
  std::string id;  // stable, such as "program-cap"
  Outcome outcome = Outcome::kUnknown;
  std::string question;
  std::string answer;
};

// What a test of the Neural Engine found. It holds no prompt, user name or path.
struct SelfTestReport {
  std::string version;
  std::string chip;
  std::string os_build;
  bool simulated = false;
  bool passed = false;
  std::vector<Finding> findings;
};

}  // namespace anelm
