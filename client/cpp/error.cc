#include "anelm/error.h"

#include <utility>

namespace anelm {
namespace {

constexpr std::pair<Reason, std::string_view> kReasonNames[] = {
    {Reason::kInternal, "INTERNAL"},
    {Reason::kInvalidRequest, "INVALID_REQUEST"},
    {Reason::kEmptyPrompt, "EMPTY_PROMPT"},
    {Reason::kContextOverflow, "CONTEXT_OVERFLOW"},
    {Reason::kLimitExceeded, "LIMIT_EXCEEDED"},
    {Reason::kOutOfMemory, "OUT_OF_MEMORY"},
    {Reason::kPermissionDenied, "PERMISSION_DENIED"},
    {Reason::kCancelled, "CANCELLED"},
    {Reason::kShuttingDown, "SHUTTING_DOWN"},
    {Reason::kIoFailed, "IO_FAILED"},
    {Reason::kModelNotFound, "MODEL_NOT_FOUND"},
    {Reason::kModelGated, "MODEL_GATED"},
    {Reason::kModelUnsupported, "MODEL_UNSUPPORTED"},
    {Reason::kModelCorrupt, "MODEL_CORRUPT"},
    {Reason::kHubUnavailable, "HUB_UNAVAILABLE"},
    {Reason::kNoChatTemplate, "NO_CHAT_TEMPLATE"},
    {Reason::kTemplateRejected, "TEMPLATE_REJECTED"},
    {Reason::kSessionNotFound, "SESSION_NOT_FOUND"},
    {Reason::kSessionExists, "SESSION_EXISTS"},
    {Reason::kSessionBusy, "SESSION_BUSY"},
    {Reason::kBackendFailed, "BACKEND_FAILED"},
    {Reason::kModelInUse, "MODEL_IN_USE"},
    {Reason::kModelNotOurs, "MODEL_NOT_OURS"},
    {Reason::kRequestNotFound, "REQUEST_NOT_FOUND"},
    {Reason::kMessageNotFound, "MESSAGE_NOT_FOUND"},
    {Reason::kStoreCorrupt, "STORE_CORRUPT"},
    {Reason::kInvalidConstraint, "INVALID_CONSTRAINT"},
    {Reason::kCapabilityMissing, "CAPABILITY_MISSING"},
    {Reason::kNoDaemon, "NO_DAEMON"},
    {Reason::kUntrustedSocket, "UNTRUSTED_SOCKET"},
    {Reason::kConnectionLost, "CONNECTION_LOST"},
    {Reason::kDeadlineExceeded, "DEADLINE_EXCEEDED"},
    {Reason::kUnimplemented, "UNIMPLEMENTED"},
    {Reason::kIncompleteOutput, "INCOMPLETE_OUTPUT"},
    {Reason::kInvalidOutput, "INVALID_OUTPUT"},
    {Reason::kToolRoundsExceeded, "TOOL_ROUNDS_EXCEEDED"},
};

std::string_view NameOf(Reason reason) {
  for (const auto& [known, name] : kReasonNames) {
    if (known == reason) return name;
  }
  return "UNKNOWN";
}

Reason ReasonNamed(std::string_view name) {
  for (const auto& [reason, known] : kReasonNames) {
    if (known == name) return reason;
  }
  return Reason::kUnknown;
}

}  // namespace

Error::Error(Code code, Reason reason, const std::string& message)
    : Error(code, NameOf(reason), message) {}

Error::Error(Code code, std::string_view reason_name, const std::string& message)
    : std::runtime_error(message),
      code_(code),
      reason_(ReasonNamed(reason_name)),
      reason_name_(std::make_shared<const std::string>(reason_name)) {}

}  // namespace anelm
