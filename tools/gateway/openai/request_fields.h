#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "tools/common/field.h"
#include "tools/gateway/openai/requests.h"

// What several kinds of request share. All but ReadBody() throw FieldError.
namespace anelm_gateway {

using anelm_tools::Field;
using anelm_tools::FieldError;
using anelm_tools::Json;

// More than any context holds, so the context ends the reply.
inline constexpr int32_t kNoTokenLimit = 1 << 24;
inline constexpr int kMaxAlternatives = 20;

// Hands `read` the body's object, and turns every fault that either finds into an ApiError.
void ReadBody(std::string_view body, const std::function<void(const Field&)>& read);

// The model, `n`, streaming, sampling, `stop`, `response_format` and the token limit, which is
// `usual_limit` if the request has none. `request.prompts` must be read first.
void ReadCompletionOptions(const Field& root, int32_t usual_limit, CompletionRequest& request);

// A text, an array of token ids, or an array of either: RawText and Tokens, at least one.
std::vector<anelm::Input> ReadTexts(const Field& field, size_t most);

}  // namespace anelm_gateway
