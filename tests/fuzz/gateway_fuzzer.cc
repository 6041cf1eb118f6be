// The input's first line is a request's path, and the rest its body. With no path, it is a key
// file.

#include "anelm/error.h"
#include "tests/fuzz/fuzz.h"
#include "tools/common/json.h"
#include "tools/common/key_file.h"
#include "tools/gateway/openai/api_error.h"
#include "tools/gateway/openai/requests.h"
#include "tools/gateway/openai/routes.h"

namespace anelmd::fuzz {
namespace {

namespace gateway = anelm_gateway;

bool TryKeys(std::string_view bytes) {
  anelm_tools::KeyFile file;
  try {
    file = anelm_tools::ParseKeyFile(bytes, "keys");
  } catch (const anelm::Error&) {
    return false;
  }
  const std::string written = anelm_tools::FormatKeyFile(file.keys);
  ANELM_CHECK(anelm_tools::ParseKeyFile(written, "keys").keys == file.keys);
  return true;
}

void CheckChoices(const gateway::CompletionRequest& request) {
  ANELM_CHECK(request.choices() >= 1 && request.choices() <= gateway::kMaxChoices);
}

}  // namespace

// Any exception but an ApiError is a finding.
bool Try(std::string_view input) {
  const std::string_view path = TakeLine(input);
  if (path.empty()) return TryKeys(input);
  try {
    const gateway::Endpoint endpoint = gateway::FindRoute(path).endpoint;
    if (endpoint == gateway::Endpoint::kChat) CheckChoices(gateway::ParseChatRequest(input));
    if (endpoint == gateway::Endpoint::kText) CheckChoices(gateway::ParseTextRequest(input));
    if (endpoint == gateway::Endpoint::kEmbeddings) gateway::ParseEmbeddingRequest(input);
    return true;
  } catch (const gateway::ApiError& error) {
    ANELM_CHECK(error.status() >= 400 && error.status() < 500);
    ANELM_CHECK(anelm_tools::Json::Parse(error.Body())["error"].Has("message"));
    return false;
  }
}

}  // namespace anelmd::fuzz
