#pragma once

#include "anelm/v1/inference.pb.h"
#include "daemon/rpc/active_call.h"
#include "daemon/rpc/services.h"

namespace anelmd {

// The body of InferenceService.Embed.
absl::Status RunEmbed(const Core& core, Call& call, const anelm::v1::EmbedRequest& proto,
                      anelm::v1::EmbedResponse& response);

}  // namespace anelmd
