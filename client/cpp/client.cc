// The client, and its calls to InferenceService. Each builds a request for the transport.

#include "anelm/client.h"

#include "client/cpp/convert.h"
#include "client/cpp/model_name.h"
#include "client/cpp/stream_reader.h"
#include "client/cpp/text.h"
#include "client/cpp/transport.h"

namespace anelm {

using internal::FromProto;
using internal::PlainText;
using internal::ResolveModel;
using internal::ToProto;

Client::Client() : Client(ClientOptions{}) {}

Client::Client(const ClientOptions& options)
    : transport_(std::make_shared<internal::Transport>(options)) {}

Reply Client::Generate(std::string_view model, const Input& input, const GenerateOptions& options,
                       const CallOptions& call) const {
  v1::GenerateRequest request = ToProto(input, PlainText::kUserMessage, options);
  request.set_model(ResolveModel(*transport_, model, call));
  request.set_draft_model(ResolveModel(*transport_, options.draft_model, call));
  return Reply(std::make_unique<internal::StreamReader>(*transport_, request, call));
}

TokenizeResult Client::Tokenize(std::string_view model, const Input& input,
                                const TokenizeOptions& options, const CallOptions& call) const {
  v1::TokenizeRequest request;
  request.set_model(ResolveModel(*transport_, model, call));
  *request.mutable_input() = ToProto(input, PlainText::kRaw);
  request.set_omit_generation_prompt(options.omit_generation_prompt);
  const v1::TokenizeResponse response = transport_->Call(request, call);
  return {.token_ids = {response.token_ids().begin(), response.token_ids().end()},
          .text = response.text()};
}

std::string Client::Detokenize(std::string_view model, const std::vector<TokenId>& ids,
                               const DetokenizeOptions& options, const CallOptions& call) const {
  v1::DetokenizeRequest request;
  request.set_model(ResolveModel(*transport_, model, call));
  request.mutable_token_ids()->Add(ids.begin(), ids.end());
  request.set_skip_special_tokens(options.skip_special_tokens);
  return transport_->Call(request, call).text();
}

ScoreResult Client::Score(std::string_view model, const Input& continuation,
                          const ScoreOptions& options, const CallOptions& call) const {
  v1::ScoreRequest request;
  request.set_model(ResolveModel(*transport_, model, call));
  *request.mutable_continuation() = ToProto(continuation, PlainText::kRaw);
  request.set_no_fallback(options.no_fallback);
  request.set_priority(ToProto(options.priority));
  request.set_cache_scope(internal::Utf8(options.cache_scope, "the cache scope"));
  if (!internal::IsEmpty(options.context)) {
    *request.mutable_context() = ToProto(options.context, PlainText::kRaw);
  }
  return FromProto(transport_->Call(request, call));
}

EmbedResult Client::Embed(std::string_view model, const std::vector<Input>& inputs,
                          const EmbedOptions& options, const CallOptions& call) const {
  v1::EmbedRequest request;
  request.set_model(ResolveModel(*transport_, model, call));
  for (const Input& input : inputs) *request.add_inputs() = ToProto(input, PlainText::kRaw);
  request.set_dimensions(options.dimensions);
  request.set_prompt_name(internal::Utf8(options.prompt_name, "the prompt's name"));
  request.set_truncate(options.truncate);
  request.set_priority(ToProto(options.priority));
  return FromProto(transport_->Call(request, call));
}

}  // namespace anelm
