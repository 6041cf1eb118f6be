// The input is a GenerateRequest in Protobuf's wire format. Counting its fields must refuse nothing
// that Protobuf's parser accepts, and must let no more messages through than the limit.

#include <string>

#include "anelm/v1/inference.pb.h"
#include "daemon/rpc/wire.h"
#include "tests/fuzz/fuzz.h"

namespace anelmd::fuzz {
namespace {

using anelm::v1::GenerateRequest;

constexpr int kFewFields = 8;

bool Parses(std::string_view input, GenerateRequest& request, int max_fields) {
  const grpc::Slice slice(input.data(), input.size());
  return Accepted(ParseRequest(grpc::ByteBuffer(&slice, 1), request, max_fields));
}

// Under the highest limit that has the fields counted. A long first field keeps them within it.
bool ParsesWhenCounted(std::string_view input) {
  const std::string bytes = std::string("\x0A\x04name") += input;
  GenerateRequest request;
  return Parses(bytes, request, static_cast<int>(bytes.size()) / 2 - 1);
}

}  // namespace

bool Try(std::string_view input) {
  GenerateRequest request;
  if (Parses(input, request, kFewFields)) {
    int held = request.stop_size() + request.input().chat().messages_size();
    for (const auto& message : request.input().chat().messages()) held += message.parts_size();
    ANELM_CHECK(held <= kFewFields);
  }
  const bool accepted = ParsesWhenCounted(input);
  if (!accepted && request.ParseFromArray(input.data(), static_cast<int>(input.size()))) {
    // Protobuf also skips groups, which no version of this API can have.
    request.DiscardUnknownFields();
    ANELM_CHECK(ParsesWhenCounted(request.SerializeAsString()));
  }
  return accepted;
}

}  // namespace anelmd::fuzz
