#include "daemon/base/status.h"

#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "absl/strings/cord.h"

namespace anelmd {
namespace {

constexpr const char* kReasonPayload = "anelm/reason";

struct ReasonTraits {
  std::string_view name;
  absl::StatusCode code;
};

ReasonTraits TraitsOf(Reason reason) {
  using enum absl::StatusCode;
  switch (reason) {
    case Reason::kInternal:
      break;
    case Reason::kInvalidRequest:
      return {"INVALID_REQUEST", kInvalidArgument};
    case Reason::kEmptyPrompt:
      return {"EMPTY_PROMPT", kInvalidArgument};
    case Reason::kContextOverflow:
      return {"CONTEXT_OVERFLOW", kOutOfRange};
    case Reason::kLimitExceeded:
      return {"LIMIT_EXCEEDED", kResourceExhausted};
    case Reason::kOutOfMemory:
      return {"OUT_OF_MEMORY", kResourceExhausted};
    case Reason::kPermissionDenied:
      return {"PERMISSION_DENIED", kPermissionDenied};
    case Reason::kCancelled:
      return {"CANCELLED", kCancelled};
    case Reason::kShuttingDown:
      return {"SHUTTING_DOWN", kUnavailable};
    case Reason::kIoFailed:
      return {"IO_FAILED", kFailedPrecondition};
    case Reason::kModelNotFound:
      return {"MODEL_NOT_FOUND", kNotFound};
    case Reason::kModelGated:
      return {"MODEL_GATED", kPermissionDenied};
    case Reason::kModelUnsupported:
      return {"MODEL_UNSUPPORTED", kFailedPrecondition};
    case Reason::kModelCorrupt:
      return {"MODEL_CORRUPT", kDataLoss};
    case Reason::kHubUnavailable:
      return {"HUB_UNAVAILABLE", kUnavailable};
    case Reason::kNoChatTemplate:
      return {"NO_CHAT_TEMPLATE", kFailedPrecondition};
    case Reason::kTemplateRejected:
      return {"TEMPLATE_REJECTED", kInvalidArgument};
    case Reason::kSessionNotFound:
      return {"SESSION_NOT_FOUND", kNotFound};
    case Reason::kSessionExists:
      return {"SESSION_EXISTS", kAlreadyExists};
    case Reason::kSessionBusy:
      return {"SESSION_BUSY", kAborted};
    case Reason::kBackendFailed:
      return {"BACKEND_FAILED", kInternal};
    case Reason::kModelInUse:
      return {"MODEL_IN_USE", kFailedPrecondition};
    case Reason::kModelNotOurs:
      return {"MODEL_NOT_OURS", kFailedPrecondition};
    case Reason::kRequestNotFound:
      return {"REQUEST_NOT_FOUND", kNotFound};
    case Reason::kMessageNotFound:
      return {"MESSAGE_NOT_FOUND", kNotFound};
    case Reason::kStoreCorrupt:
      return {"STORE_CORRUPT", kDataLoss};
    case Reason::kInvalidConstraint:
      return {"INVALID_CONSTRAINT", kInvalidArgument};
    case Reason::kCapabilityMissing:
      return {"CAPABILITY_MISSING", kFailedPrecondition};
  }
  return {"INTERNAL", kInternal};
}

}  // namespace

absl::Status MakeError(Reason reason, std::string_view message) {
  absl::Status status(TraitsOf(reason).code, absl::string_view(message.data(), message.size()));
  // From a view: Clang and GCC give Cord's constructor from a string different symbols.
  const char byte = static_cast<char>(reason);
  status.SetPayload(kReasonPayload, absl::Cord(absl::string_view(&byte, 1)));
  return status;
}

Reason ReasonOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kReasonPayload);
  return payload.has_value() ? static_cast<Reason>((*payload)[0]) : Reason::kInternal;
}

std::string_view ReasonName(Reason reason) { return TraitsOf(reason).name; }

std::string_view MessageOf(const absl::Status& status) {
  return {status.message().data(), status.message().size()};
}

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return Error(ReasonOf(status), "{}: {}", context, MessageOf(status));
}

std::string ErrnoText(int error) { return std::generic_category().message(error); }

void CheckFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: check failed: {}\n", file, line, condition);
  std::abort();
}

}  // namespace anelmd
