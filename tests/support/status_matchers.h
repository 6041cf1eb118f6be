#pragma once

#include <gmock/gmock.h>

#include <string>

#include "daemon/base/status.h"

namespace anelmd::test {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The result's value. Throws on an error, which fails the test with the error's message.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// Succeeds if `result` failed for `reason` with a message that holds each of `words`.
template <typename Result, typename... Words>
::testing::AssertionResult FailsWith(const Result& result, Reason reason, const Words&... words) {
  const absl::Status status = StatusOf(result);
  if (status.ok()) return ::testing::AssertionFailure() << "it succeeded";
  const std::string message(MessageOf(status));
  if (ReasonOf(status) == reason && ((message.find(words) != std::string::npos) && ...)) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << ReasonName(ReasonOf(status)) << ": " << message;
}

template <typename Result>
::testing::AssertionResult IsOk(const Result& result) {
  if (StatusOf(result).ok()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << StatusOf(result).ToString();
}

}  // namespace anelmd::test
