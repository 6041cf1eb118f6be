#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "daemon/backend/ane/device/device.h"
#include "daemon/base/units.h"

// What the daemon and anelm-worker say to each other. The worker is started as
//
//   anelm-worker PROTOCOL LIBRARY FIRST_ID
//
// with two sockets. On the control socket it sends a Greeting, and then answers each LoadRequest;
// the other requests there have no answer. On the run socket it answers each RunRequest. Tensors
// are in shared memory. The worker exits when the control socket closes.
namespace anelmd::worker {

// Change it with any message, since an upgrade can replace the worker under a running daemon.
inline constexpr std::string_view kProtocol = "protocol-1";

inline constexpr int kControlFd = 3;
inline constexpr int kRunFd = 4;
inline constexpr size_t kMaxRequestBytes = 64 * kMiB;
inline constexpr size_t kMaxReplyBytes = kMiB;

struct LoadRequest {
  ane::ProgramSpec spec;
};
struct CancelLoadRequest {};
struct UnloadRequest {
  ane::ProgramId program = {};
};
struct UnmapRequest {
  uint64_t staging = 0;
};
using ControlRequest = std::variant<LoadRequest, CancelLoadRequest, UnloadRequest, UnmapRequest>;

// The staging memory's descriptor is attached until a dispatch that names it has succeeded.
struct RunRequest {
  uint64_t staging = 0;
  uint64_t staging_bytes = 0;
  ane::Dispatch dispatch;
};

struct Greeting {
  absl::Status status;
  ane::DeviceInfo info;  // without the counts
};
struct LoadReply {
  absl::Status status;
  ane::LoadedProgram program;  // without the generation
};
struct RunReply {
  absl::Status status;
};

// These two are defined for ControlRequest and each of the four structures that follow it.
template <typename Message>
std::string Encode(const Message& message);

// Nothing, unless `bytes` are exactly one such message.
template <typename Message>
std::optional<Message> Decode(std::string_view bytes);

}  // namespace anelmd::worker
