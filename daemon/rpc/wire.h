#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "daemon/base/status.h"

// Messages to and from gRPC's bytes.
namespace anelmd {

// Fails with INVALID_REQUEST if the bytes are no such message, or hold more fields than any real
// request does. Those are counted first, since two bytes can take over a hundred once parsed.
absl::Status ParseRequest(const grpc::ByteBuffer& bytes, google::protobuf::Message& request);

grpc::ByteBuffer Serialize(const google::protobuf::Message& message);

}  // namespace anelmd
