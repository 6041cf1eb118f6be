#pragma once

#include "anelm/v1/inference.pb.h"
#include "daemon/rpc/convert.h"

// Between the daemon's types and the messages of Generate.
namespace anelmd {

absl::StatusOr<GenerateRequest> FromProto(const v1::GenerateRequest& proto);

v1::GenerateResponse ResponseOf(const ReplyDelta& delta);
v1::GenerateResponse ResponseOf(const GenerateResult& result);

}  // namespace anelmd
