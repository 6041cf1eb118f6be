#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace anelm {

// gRPC's status codes, with gRPC's numbers.
enum class Code {
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
  kUnauthenticated = 16,
};

// Why a call failed. Those below 1000 are the daemon's, and errors.proto describes them.
enum class Reason {
  // None was given, or one that is newer than this SDK: see Error::reason_name().
  kUnknown = 0,
  kInternal = 1,
  kInvalidRequest = 2,
  kEmptyPrompt = 3,
  kContextOverflow = 4,
  kLimitExceeded = 5,
  kOutOfMemory = 6,
  kPermissionDenied = 7,
  kCancelled = 8,
  kShuttingDown = 9,
  kIoFailed = 10,
  kModelNotFound = 11,
  kModelGated = 12,
  kModelUnsupported = 13,
  kModelCorrupt = 14,
  kHubUnavailable = 15,
  kNoChatTemplate = 16,
  kTemplateRejected = 17,
  kSessionNotFound = 18,
  kSessionExists = 19,
  kSessionBusy = 20,
  kBackendFailed = 21,
  kModelInUse = 22,
  kModelNotOurs = 23,
  kRequestNotFound = 24,
  kMessageNotFound = 25,
  kStoreCorrupt = 26,
  kInvalidConstraint = 27,
  kCapabilityMissing = 28,

  // No socket accepted a connection. Nothing was sent.
  kNoDaemon = 1000,
  // The server is not this user, root or the service account. Nothing was sent.
  kUntrustedSocket = 1001,
  // The daemon went away during the call, which may or may not have taken effect.
  kConnectionLost = 1002,
  // The call's timeout passed.
  kDeadlineExceeded = 1003,
  // The daemon is too old for this call.
  kUnimplemented = 1004,
  // A typed reply ended before it was whole.
  kIncompleteOutput = 1005,
  // A typed reply is whole, but the type's parser refused it.
  kInvalidOutput = 1006,
  // The model still called tools when the tool loop had used all of its rounds.
  kToolRoundsExceeded = 1007,
};

// Every failure of the SDK. what() gives the cause and the remedy, and may change between
// releases: branch on reason().
class Error : public std::runtime_error {
 public:
  Error(Code code, Reason reason, const std::string& message);
  Error(Code code, std::string_view reason_name, const std::string& message);
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;

  [[nodiscard]] Code code() const noexcept { return code_; }
  [[nodiscard]] Reason reason() const noexcept { return reason_; }

  // Such as "MODEL_NOT_FOUND". A name that this SDK does not know is kept as the daemon sent it.
  [[nodiscard]] const std::string& reason_name() const noexcept { return *reason_name_; }

 private:
  Code code_;
  Reason reason_;
  std::shared_ptr<const std::string> reason_name_;  // so that a copy cannot throw
};

}  // namespace anelm
