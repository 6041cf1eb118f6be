#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/chat/guide.h"
#include "daemon/chat/reply_form.h"
#include "daemon/chat/requests.h"
#include "daemon/loader/model.h"

namespace anelmd {

// Refuses the options of a request that no model could follow.
absl::Status CheckReplyOptions(const GenerateRequest& request);

// How the request wants a chat's reply to begin.
Opening OpeningOf(const GenerateRequest& request);

// What one reply is read by and held to. The model must outlive it.
struct ReplyPlan {
  ReplyForm form;
  std::optional<Guide> guide;  // unset if any token may come anywhere; it refers to `form`
  std::vector<std::string> warnings;
};

// Compiles the request's grammars, and refuses what this model cannot do. `chat` is null for a
// prompt that is no chat.
absl::StatusOr<std::unique_ptr<ReplyPlan>> PlanReply(const Model& model,
                                                     const GenerateRequest& request,
                                                     const TemplateOptions* chat,
                                                     const Prompt& prompt, uint64_t seed);

}  // namespace anelmd
