#pragma once

#include "absl/status/status.h"
#include "absl/strings/cord.h"

namespace anelmd::ane {

inline constexpr char kHungCompilePayload[] = "anelm/hung-compile";

// Marks a load that used up its whole time limit, which makes it too dear to try again.
inline absl::Status AsHungCompile(absl::Status failure) {
  failure.SetPayload(kHungCompilePayload, absl::Cord());
  return failure;
}

inline bool IsHungCompile(const absl::Status& failure) {
  return failure.GetPayload(kHungCompilePayload).has_value();
}

}  // namespace anelmd::ane
