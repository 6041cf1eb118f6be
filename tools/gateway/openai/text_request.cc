#include <string>
#include <variant>

#include "tools/gateway/openai/request_fields.h"
#include "tools/gateway/openai/requests.h"

namespace anelm_gateway {
namespace {

constexpr int32_t kUsualTokenLimit = 16;  // as OpenAI has it

std::string TextOf(const anelm::Input& prompt, const std::string& needed_by) {
  const auto* text = std::get_if<anelm::RawText>(&prompt.value());
  if (text != nullptr) return text->text;
  throw FieldError(needed_by, needed_by + " needs a prompt of text, not of token ids");
}

}  // namespace

CompletionRequest ParseTextRequest(std::string_view body) {
  CompletionRequest request = {.kind = CompletionRequest::Kind::kText};
  ReadBody(body, [&request](const Field& root) {
    request.prompts = ReadTexts(root["prompt"], kMaxChoices);
    ReadCompletionOptions(root, kUsualTokenLimit, request);
    if (root["best_of"].Number().value_or(1) > request.n) root["best_of"].Refuse("at most `n`");

    // Clients that share code with their chat requests send a boolean.
    const Field logprobs = root["logprobs"];
    if (logprobs.value.is(Json::Kind::kBool)) {
      if (*logprobs.Bool()) request.options.logprobs = 0;
    } else if (const auto alternatives = logprobs.Whole(0, kMaxAlternatives)) {
      request.options.logprobs = static_cast<int32_t>(*alternatives);
    }

    const bool echo = root["echo"].Bool().value_or(false);
    if (echo && (request.options.logprobs || root.value["max_tokens"].text() == "0")) {
      throw FieldError("echo",
                       "the gateway cannot score a prompt; leave out `echo`, or use `anelmctl "
                       "score` or an SDK's Score call");
    }
    const std::string suffix = root["suffix"].StringOrEmpty();
    for (anelm::Input& prompt : request.prompts) {
      if (echo) request.echoes.push_back(TextOf(prompt, "echo"));
      if (!suffix.empty()) prompt = anelm::Infill{TextOf(prompt, "suffix"), suffix};
    }
  });
  return request;
}

}  // namespace anelm_gateway
