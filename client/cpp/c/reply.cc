#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "client/cpp/c/handles.h"

using anelm::c::At;
using anelm::c::Of;
using anelm::c::Required;
using anelm::c::Text;
using anelm::c::Try;

namespace anelm::c {

anelm_reply* NewReply(const anelm_options& options,
                      const std::function<Reply(const ToolLoopOptions&)>& start) {
  auto reply = std::make_unique<anelm_reply>();
  ToolLoopOptions loop = options.loop;
  loop.on_message = [&all = reply->messages](const Message& message) { all.push_back(message); };
  reply->value = start(loop);
  return reply.release();
}

namespace {

anelm_reply* Generate(const anelm_client* handle, const char* model, const Input& input,
                      const anelm_options& options) {
  const Client& client = ClientOf(handle);
  const std::string name = Text(model, "the model");
  return NewReply(options, [&](const ToolLoopOptions& loop) {
    if (RunsTools(options)) {
      const Input chat = OneShotInput(input, {.variables_json = options.variables_json});
      return RunTools(client, name, chat, options.tools, loop, options.call);
    }
    return client.Generate(name, OneShotInput(input, TemplateOptionsOf(options)), loop.generate,
                           options.call);
  });
}

// Kept, so that what was lent from it stays valid.
const anelm_result& Finish(anelm_reply& reply) {
  if (reply.result) return *reply.result;
  GenerateResult result = reply.value->Wait();
  // A tool loop has told of each already.
  if (reply.messages.empty()) reply.messages.push_back(result.ToMessage());
  reply.result = anelm_result{std::move(result)};
  return *reply.result;
}

}  // namespace
}  // namespace anelm::c

anelm_reply* anelm_generate(const anelm_client* client, const char* model, const char* prompt,
                            const anelm_options* options, anelm_error** error) {
  return Try(error, [&] {
    return anelm::c::Generate(client, model, Text(prompt, "the prompt"),
                              anelm::c::OptionsOf(options));
  });
}

anelm_reply* anelm_generate_input(const anelm_client* client, const char* model,
                                  const anelm_input* input, const anelm_options* options,
                                  anelm_error** error) {
  return Try(error, [&] {
    return anelm::c::Generate(client, model, anelm::c::InputOf(input),
                              anelm::c::OptionsOf(options));
  });
}

const anelm_delta* anelm_reply_next(anelm_reply* reply, anelm_error** error) {
  return Try(error, [&]() -> const anelm_delta* {
    std::optional<anelm::Delta> delta = Required(reply, "the reply").value->Next();
    if (!delta) {
      anelm::c::Finish(*reply);
      return nullptr;
    }
    reply->delta.value = *std::move(delta);
    return &reply->delta;
  });
}

const anelm_result* anelm_reply_wait(anelm_reply* reply, anelm_error** error) {
  return Try(error, [&] { return &anelm::c::Finish(Required(reply, "the reply")); });
}

const char* anelm_reply_value(anelm_reply* reply, anelm_error** error) {
  return Try(error, [&] {
    anelm::WholeText(anelm::c::Finish(Required(reply, "the reply")).value);
    return reply->messages.back().text.c_str();
  });
}

void anelm_reply_cancel(const anelm_reply* reply) {
  if (reply != nullptr) reply->value->Cancel();
}

void anelm_reply_free(anelm_reply* reply) { delete reply; }

const char* anelm_delta_text(const anelm_delta* delta) { return Of(delta).text.c_str(); }
size_t anelm_delta_text_size(const anelm_delta* delta) { return Of(delta).text.size(); }
const char* anelm_delta_reasoning(const anelm_delta* delta) { return Of(delta).reasoning.c_str(); }
size_t anelm_delta_reasoning_size(const anelm_delta* delta) { return Of(delta).reasoning.size(); }
const int32_t* anelm_delta_token_ids(const anelm_delta* delta) {
  return Of(delta).token_ids.data();
}
size_t anelm_delta_token_count(const anelm_delta* delta) { return Of(delta).token_ids.size(); }

const char* anelm_result_text(const anelm_result* result) { return Of(result).text.c_str(); }
size_t anelm_result_text_size(const anelm_result* result) { return Of(result).text.size(); }
const char* anelm_result_reasoning(const anelm_result* result) {
  return Of(result).reasoning.c_str();
}
size_t anelm_result_reasoning_size(const anelm_result* result) {
  return Of(result).reasoning.size();
}
anelm_finish_reason anelm_result_finish_reason(const anelm_result* result) {
  return static_cast<anelm_finish_reason>(Of(result).finish_reason);
}
const int32_t* anelm_result_token_ids(const anelm_result* result) {
  return Of(result).token_ids.data();
}
size_t anelm_result_token_count(const anelm_result* result) { return Of(result).token_ids.size(); }
int32_t anelm_result_prompt_tokens(const anelm_result* result) {
  return Of(result).usage.prompt_tokens;
}
int32_t anelm_result_cached_tokens(const anelm_result* result) {
  return Of(result).usage.cached_tokens;
}
int32_t anelm_result_generated_tokens(const anelm_result* result) {
  return Of(result).usage.generated_tokens;
}
double anelm_result_generation_seconds(const anelm_result* result) {
  return std::chrono::duration<double>(Of(result).timings.generation).count();
}
const char* anelm_result_model(const anelm_result* result) { return Of(result).model.c_str(); }
const char* anelm_result_backend(const anelm_result* result) { return Of(result).backend.c_str(); }
uint64_t anelm_result_seed(const anelm_result* result) { return Of(result).seed; }
bool anelm_result_replayed(const anelm_result* result) { return Of(result).replayed; }
size_t anelm_result_warning_count(const anelm_result* result) { return Of(result).warnings.size(); }
const char* anelm_result_warning(const anelm_result* result, size_t index) {
  return At(Of(result).warnings, index).c_str();
}
size_t anelm_result_tool_call_count(const anelm_result* result) {
  return Of(result).tool_calls.size();
}
const char* anelm_result_tool_call_id(const anelm_result* result, size_t index) {
  return At(Of(result).tool_calls, index).id.c_str();
}
const char* anelm_result_tool_call_name(const anelm_result* result, size_t index) {
  return At(Of(result).tool_calls, index).name.c_str();
}
const char* anelm_result_tool_call_arguments(const anelm_result* result, size_t index) {
  return At(Of(result).tool_calls, index).arguments_json.c_str();
}
float anelm_result_logprob(const anelm_result* result, size_t position) {
  return At(Of(result).logprobs, position).chosen.logprob;
}
size_t anelm_result_top_count(const anelm_result* result, size_t position) {
  return At(Of(result).logprobs, position).top.size();
}
int32_t anelm_result_top_token_id(const anelm_result* result, size_t position, size_t rank) {
  return At(At(Of(result).logprobs, position).top, rank).token_id;
}
float anelm_result_top_logprob(const anelm_result* result, size_t position, size_t rank) {
  return At(At(Of(result).logprobs, position).top, rank).logprob;
}
