#include <string>

#include "tools/gateway/openai/request_fields.h"
#include "tools/gateway/openai/requests.h"

namespace anelm_gateway {

EmbeddingRequest ParseEmbeddingRequest(std::string_view body) {
  constexpr size_t kMaxInputs = 2048;
  EmbeddingRequest request;
  ReadBody(body, [&request](const Field& root) {
    request.model = root["model"].StringOrEmpty();
    request.inputs = ReadTexts(root["input"], kMaxInputs);
    request.options = {
        .dimensions = static_cast<int32_t>(root["dimensions"].Whole(1, INT32_MAX).value_or(0)),
        .prompt_name = root["prompt_name"].StringOrEmpty(),
        .truncate = root["truncate"].Bool().value_or(false)};
    const std::string format = root["encoding_format"].StringOrEmpty();
    request.base64 = format == "base64";
    if (!request.base64 && !format.empty() && format != "float") {
      root["encoding_format"].Refuse("float or base64");
    }
  });
  return request;
}

}  // namespace anelm_gateway
