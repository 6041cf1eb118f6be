#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace anelmd {

// Why something failed. Each reason fixes the status code, and reaches clients under the name
// that `ErrorReason` in errors.proto gives it.
enum class Reason : uint8_t {
  kInternal,
  kInvalidRequest,
  kEmptyPrompt,
  kContextOverflow,
  kLimitExceeded,
  kOutOfMemory,
  kPermissionDenied,
  kCancelled,
  kShuttingDown,
  kIoFailed,
  kModelNotFound,
  kModelGated,
  kModelUnsupported,
  kModelCorrupt,
  kHubUnavailable,
  kNoChatTemplate,
  kTemplateRejected,
  kSessionNotFound,
  kSessionExists,
  kSessionBusy,
  kBackendFailed,
  kModelInUse,
  kModelNotOurs,
  kRequestNotFound,
  kMessageNotFound,
  kStoreCorrupt,
  kInvalidConstraint,
  kCapabilityMissing,
};

absl::Status MakeError(Reason reason, std::string_view message);

// A failure whose message gives the cause, then the remedy.
template <typename... Args>
absl::Status Error(Reason reason, fmt::format_string<Args...> format, Args&&... args) {
  return MakeError(reason, fmt::format(format, std::forward<Args>(args)...));
}

// kInternal for a status that Error() did not make.
Reason ReasonOf(const absl::Status& status);

// The reason as clients see it, such as "MODEL_NOT_FOUND".
std::string_view ReasonName(Reason reason);

// Valid while `status` lives. (Abseil's own string_view is not the standard one on Debian 12.)
std::string_view MessageOf(const absl::Status& status);

// The same failure, with "`context`: " before its message.
absl::Status WithContext(const absl::Status& status, std::string_view context);

// The system's words for an errno value.
std::string ErrnoText(int error);

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace anelmd

// For our own invariants only: a bad request or file yields a status.
#define ANELM_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::anelmd::CheckFailed(#condition, __FILE__, __LINE__))

#define RETURN_IF_ERROR(expression)                                     \
  do {                                                                  \
    if (absl::Status anelm_status = (expression); !anelm_status.ok()) { \
      return anelm_status;                                              \
    }                                                                   \
  } while (false)

#define ANELM_JOIN_TOKENS(a, b) a##b
#define ANELM_JOIN(a, b) ANELM_JOIN_TOKENS(a, b)

// ASSIGN_OR_RETURN(const int count, Count());
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, ...)                               \
  auto ANELM_JOIN(anelm_result_, __LINE__) = (__VA_ARGS__);         \
  if (!ANELM_JOIN(anelm_result_, __LINE__).ok()) {                  \
    return std::move(ANELM_JOIN(anelm_result_, __LINE__)).status(); \
  }                                                                 \
  target = *std::move(ANELM_JOIN(anelm_result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
