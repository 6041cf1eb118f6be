#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "anelm/v1/chat.pb.h"
#include "anelm/v1/priority.pb.h"
#include "anelm/v1/progress.pb.h"
#include "daemon/base/progress.h"
#include "daemon/base/status.h"
#include "daemon/chat/requests.h"
#include "daemon/rpc/active_call.h"
#include "google/protobuf/duration.pb.h"

// Between the daemon's types and the messages that several services share.
namespace anelmd {

namespace v1 = ::anelm::v1;

// Each gives INVALID_REQUEST for a field that is missing or contradicts another.
absl::StatusOr<ChatInput> FromProto(const google::protobuf::RepeatedPtrField<v1::Message>& messages,
                                    const v1::TemplateOptions* options);
absl::StatusOr<Input> FromProto(const v1::Input& input);
absl::StatusOr<Priority> FromProto(v1::Priority priority, Priority by_default);

void ToProto(const Message& message, v1::Message& out);
void ToProto(const TemplateOptions& options, v1::TemplateOptions& out);
void ToProto(const Progress& progress, v1::Progress& out);

// For a Duration, or for a Timestamp given the time since 1970.
template <typename Proto>
void SetTime(std::chrono::nanoseconds time, Proto& out) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(time);
  out.set_seconds(seconds.count());
  out.set_nanos(static_cast<int32_t>((time - seconds).count()));
}

// Sends progress down a stream, thinned to what an eye can follow. `writer` must outlive it.
template <typename Response, typename Writer>
ProgressCallback ProgressWriter(Writer& writer) {
  using Clock = std::chrono::steady_clock;
  return [&writer, next = Clock::time_point()](const Progress& progress) mutable {
    if (Clock::now() < next && progress.done != progress.total) return;
    next = Clock::now() + std::chrono::milliseconds(50);
    Response response;
    ToProto(progress, *response.mutable_progress());
    writer.Offer(response);
  };
}

}  // namespace anelmd
