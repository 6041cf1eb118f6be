#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "daemon/base/status.h"

// Messages to and from gRPC's bytes.
namespace anelmd {

// Room for the most messages and parts, with all of their fields set.
inline constexpr int kMaxRequestFields = 1 << 20;

// Fails with INVALID_REQUEST if the bytes are no such message, or hold over `max_fields`. Those are
// counted first, since two bytes can take over a hundred once parsed.
absl::Status ParseRequest(const grpc::ByteBuffer& bytes, google::protobuf::Message& request,
                          int max_fields = kMaxRequestFields);

grpc::ByteBuffer Serialize(const google::protobuf::Message& message);

}  // namespace anelmd
