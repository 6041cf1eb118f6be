#include "tools/gateway/openai/api_error.h"

#include <fmt/core.h>

#include <algorithm>

#include "tools/common/field.h"

namespace anelm_gateway {
namespace {

using anelm::Reason;
using anelm_tools::Json;

std::string_view TypeOf(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

std::string CodeOf(const anelm::Error& error) {
  std::string code = error.reason_name();
  for (char& c : code) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return code;
}

// A slash that begins a word, unless the word is a pointer into a JSON Schema.
size_t FindPath(std::string_view text) {
  constexpr std::string_view kPointers[] = {"/properties/", "/$defs/", "/definitions/", "/items",
                                            "/anyOf/",      "/oneOf/", "/allOf/"};
  for (size_t at = text.find('/'); at != std::string_view::npos; at = text.find('/', at + 1)) {
    const std::string_view rest = text.substr(at);
    const bool begins_word =
        at == 0 || std::string_view(" \t\n'\"`([=,").find(text[at - 1]) != std::string_view::npos;
    const bool is_pointer = std::ranges::any_of(
        kPointers, [&](std::string_view pointer) { return rest.starts_with(pointer); });
    if (begins_word && !is_pointer && rest.size() > 1 && rest[1] != ' ') return at;
  }
  return std::string_view::npos;
}

}  // namespace

std::string ApiError::Body() const {
  const Json error = Json::Object({{"message", what()},
                                   {"type", TypeOf(status_)},
                                   {"param", param_.empty() ? Json() : Json(param_)},
                                   {"code", code_}});
  return Json::Object({{"error", error}}).Dump();
}

ApiError ModelNotFound(std::string_view model) {
  return {
      404, "model_not_found",
      fmt::format("there is no model '{}' here; name one that GET /v1/models lists. To add one, "
                  "run `anelmctl pull REPO`, or `anelmctl alias NAME FOLDER` for a local one",
                  anelm_tools::Abridged(model)),
      "model"};
}

std::string ModelMask::Hide(std::string_view message) const {
  std::string text;
  while (!message.empty()) {
    size_t longest = 0;
    for (const std::string& path : paths) {
      if (path.size() > longest && message.starts_with(path)) longest = path.size();
    }
    // What only starts as the model's path does is another path, which is cut below.
    const std::string_view next = message.substr(longest, 1);
    const bool whole =
        longest > 0 && next.find_first_not_of(" \n'\"`),;:") == std::string_view::npos;
    text += whole ? std::string_view(name) : message.substr(0, 1);
    message.remove_prefix(whole ? longest : 1);
  }
  const size_t path = FindPath(text);
  return path == std::string_view::npos ? text
                                        : fmt::format("{}... ({})", text.substr(0, path), kSeeLog);
}

ApiError Translate(const anelm::Error& error, const ModelMask& model) {
  switch (error.reason()) {
    case Reason::kContextOverflow:
      // Clients look for the code, or for these first words, to know that they must drop history.
      return {400, "context_length_exceeded",
              "this model's maximum context length is exceeded: " + model.Hide(error.what())};
    case Reason::kInvalidRequest:
    case Reason::kEmptyPrompt:
    case Reason::kTemplateRejected:
    case Reason::kInvalidConstraint:
    case Reason::kCapabilityMissing:
      return {400, CodeOf(error), model.Hide(error.what())};
    case Reason::kNoChatTemplate:
      return {400, CodeOf(error),
              fmt::format("{} has no usable chat template; use /v1/completions, or another model",
                          model.name),
              "model"};
    case Reason::kLimitExceeded:
      return {429, "rate_limit_exceeded", model.Hide(error.what())};
    case Reason::kOutOfMemory:
      return {503, CodeOf(error), model.Hide(error.what())};
    case Reason::kModelNotFound:
    case Reason::kModelGated:
    case Reason::kPermissionDenied:  // as for a model that would have to be downloaded
      return ModelNotFound(model.name);
    case Reason::kCancelled:
      // No client retries this status, as it would a 409 or a 500.
      return {499, CodeOf(error), "the request was cancelled on the machine that serves it"};
    case Reason::kNoDaemon:
    case Reason::kUntrustedSocket:
    case Reason::kConnectionLost:
    case Reason::kShuttingDown:
      return {503, "daemon_unavailable",
              "the anelm daemon does not answer; try again, or see `anelmctl doctor`"};
    case Reason::kModelCorrupt:
    case Reason::kModelUnsupported:
      return {400, CodeOf(error),
              fmt::format("the files of {} are damaged, or of a kind that anelm cannot run; {}",
                          model.name, kSeeLog),
              "model"};
    default:
      return {500, CodeOf(error), fmt::format("the daemon failed; {}", kSeeLog)};
  }
}

}  // namespace anelm_gateway
