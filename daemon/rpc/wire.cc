#include "daemon/rpc/wire.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>

#include <cstdint>
#include <string>

namespace anelmd {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// Takes a message's fields from `left`, but for token ids, which cost little and need not be
// packed. False if the bytes are malformed or `left` runs out.
bool CountFields(CodedInputStream& input, const Descriptor& type, int& left) {
  while (const uint32_t tag = input.ReadTag()) {
    const FieldDescriptor* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
    const uint32_t wire = tag & 7;
    const bool is_id = wire == kVarint && field != nullptr && field->is_packable() &&
                       field->type() == FieldDescriptor::TYPE_INT32;
    if (!is_id && --left < 0) return false;
    uint64_t number = 0;
    int size = wire == kFixed64 ? 8 : 4;
    switch (wire) {
      case kVarint:
        if (!input.ReadVarint64(&number)) return false;
        break;
      case kDelimited:
        if (!input.ReadVarintSizeAsInt(&size) || size > input.BytesUntilLimit()) return false;
        if (field != nullptr && field->message_type() != nullptr) {
          const auto [outer, depth_left] = input.IncrementRecursionDepthAndPushLimit(size);
          if (depth_left < 0 || !CountFields(input, *field->message_type(), left) ||
              !input.DecrementRecursionDepthAndPopLimit(outer)) {
            return false;
          }
          break;
        }
        [[fallthrough]];
      case kFixed64:
      case kFixed32:
        if (!input.Skip(size)) return false;
        break;
      default:
        return false;
    }
  }
  return input.ConsumedEntireMessage();
}

absl::Status Malformed(const Descriptor& type) {
  return Error(Reason::kInvalidRequest,
               "the request is no well-formed {}; check that its strings are valid UTF-8, and that "
               "the client was generated from this API",
               std::string(type.full_name()));
}

}  // namespace

absl::Status ParseRequest(const grpc::ByteBuffer& bytes, google::protobuf::Message& request,
                          int max_fields) {
  const Descriptor& type = *request.GetDescriptor();
  grpc::Slice slice;
  if (!bytes.DumpToSingleSlice(&slice).ok()) return Malformed(type);
  const int size = static_cast<int>(slice.size());
  // A field takes at least two bytes.
  if (size / 2 > max_fields) {
    CodedInputStream input(slice.begin(), size);
    int left = max_fields;
    if (!CountFields(input, type, left)) {
      if (left >= 0) return Malformed(type);
      return Error(Reason::kInvalidRequest,
                   "the request has over {} fields, counting those in lists; send fewer at a time",
                   max_fields);
    }
  }
  return request.ParseFromArray(slice.begin(), size) ? absl::OkStatus() : Malformed(type);
}

grpc::ByteBuffer Serialize(const google::protobuf::Message& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

}  // namespace anelmd
