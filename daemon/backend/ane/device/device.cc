#include "daemon/backend/ane/device/device.h"

#include "absl/strings/cord.h"

namespace anelmd::ane {
namespace {

constexpr const char* kFaultPayload = "anelm/ane-fault";

}  // namespace

absl::Status DeviceError(Fault fault, std::string_view message) {
  absl::Status status =
      MakeError(fault == Fault::kNoSlot ? Reason::kLimitExceeded : Reason::kBackendFailed, message);
  const char byte = static_cast<char>(fault);
  status.SetPayload(kFaultPayload, absl::Cord(absl::string_view(&byte, 1)));
  return status;
}

Fault FaultOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kFaultPayload);
  return payload ? static_cast<Fault>((*payload)[0]) : Fault::kOther;
}

}  // namespace anelmd::ane
