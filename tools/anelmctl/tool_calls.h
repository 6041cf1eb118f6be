#pragma once

#include <optional>
#include <string>
#include <vector>

#include "anelm/input.h"

namespace anelmctl {

// The calls at the end of a conversation that have no result yet, in order.
std::vector<anelm::ToolCall> AwaitedCalls(const std::vector<anelm::Message>& messages);

// A tool message for each call. Throws anelm::Error unless there is one result for each.
std::vector<anelm::Message> ResultMessages(const std::vector<anelm::ToolCall>& calls,
                                           const std::vector<std::string>& results);

// One line of JSON, with the arguments as an object. Nothing for a call that was cut short.
std::optional<std::string> CallLine(const anelm::ToolCall& call);

}  // namespace anelmctl
