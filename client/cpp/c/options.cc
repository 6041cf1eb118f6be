#include <algorithm>
#include <chrono>
#include <exception>
#include <stdexcept>
#include <string>
#include <variant>

#include "client/cpp/c/handles.h"

using anelm::c::Edit;
using anelm::c::Text;
using anelm::c::Try;

struct anelm_cancel_token {
  anelm::CancelToken value;
};

struct anelm_tool_output {
  std::string text;
  std::exception_ptr failure;
};

namespace anelm::c {

const anelm_options& OptionsOf(const anelm_options* options) {
  static const anelm_options defaults{};
  return options != nullptr ? Checked(*options) : defaults;
}

TemplateOptions TemplateOptionsOf(const anelm_options& options) {
  return {.tools = ToolsOf(options.tools), .variables_json = options.variables_json};
}

bool RunsTools(const anelm_options& options) {
  return std::ranges::any_of(options.tools,
                             [](const Function& tool) { return tool.run != nullptr; });
}

namespace {

// The body of a setter of a reply's options.
template <typename Body>
void EditReply(anelm_options* options, const Body& body) noexcept {
  Edit(options, [&](anelm_options& all) { body(all.loop.generate); });
}

// The enums of anelm.h have the C++ SDK's numbers, which run from 1 to `last`.
template <typename Enum>
Enum Known(int32_t value, Enum last, const std::string& what) {
  if (value < 1 || value > static_cast<int32_t>(last)) {
    Refuse(std::to_string(value) + " is no " + what + "; use one of the constants of anelm.h");
  }
  return static_cast<Enum>(value);
}

std::string RunTool(anelm_tool_function function, void* context, const std::string& arguments) {
  anelm_tool_output output;
  const bool succeeded = function(context, arguments.c_str(), &output);
  if (!succeeded) throw std::runtime_error(Checked(output).text);
  return Checked(output).text;
}

}  // namespace
}  // namespace anelm::c

using anelm::c::EditReply;
using anelm::c::Known;

anelm_cancel_token* anelm_cancel_token_new() {
  return Try(nullptr, [] { return new anelm_cancel_token; });
}

void anelm_cancel_token_cancel(const anelm_cancel_token* token) {
  if (token != nullptr) token->value.Cancel();
}

void anelm_cancel_token_free(anelm_cancel_token* token) { delete token; }

anelm_options* anelm_options_new() {
  return Try(nullptr, [] { return new anelm_options; });
}

void anelm_options_free(anelm_options* options) { delete options; }

void anelm_options_set_socket(anelm_options* options, const char* path) {
  Edit(options, [&](auto& all) { all.client.socket = Text(path, "the socket"); });
}

void anelm_options_set_app(anelm_options* options, const char* label) {
  Edit(options, [&](auto& all) { all.client.app = Text(label, "the label"); });
}

void anelm_options_set_reconnect_timeout_ms(anelm_options* options, int64_t milliseconds) {
  Edit(options,
       [&](auto& all) { all.client.reconnect_timeout = std::chrono::milliseconds(milliseconds); });
}

void anelm_options_set_no_downloads(anelm_options* options, bool refuse) {
  Edit(options, [&](auto& all) { all.client.no_downloads = refuse; });
}

void anelm_options_set_timeout_ms(anelm_options* options, int64_t milliseconds) {
  Edit(options, [&](auto& all) {
    all.client.timeout = all.call.timeout = std::chrono::milliseconds(milliseconds);
  });
}

void anelm_options_set_cancel_token(anelm_options* options, const anelm_cancel_token* token) {
  Edit(options, [&](auto& all) {
    all.call.cancel.reset();
    if (token != nullptr) all.call.cancel = token->value;
  });
}

void anelm_options_set_progress(anelm_options* options, anelm_progress_function function,
                                void* context) {
  Edit(options, [&](auto& all) {
    all.call.on_progress = nullptr;
    if (function == nullptr) return;
    all.call.on_progress = [function, context](const anelm::Progress& now) {
      function(context, static_cast<anelm_stage>(now.stage), now.done, now.total, now.item.c_str());
    };
  });
}

void anelm_options_set_priority(anelm_options* options, anelm_priority priority) {
  Edit(options, [&](auto& all) {
    all.loop.generate.priority = all.embed.priority =
        Known(priority, anelm::Priority::kBackground, "priority");
  });
}

void anelm_options_set_request_id(anelm_options* options, const char* id) {
  EditReply(options, [&](auto& reply) { reply.request_id = Text(id, "the request id"); });
}

void anelm_options_set_cache_scope(anelm_options* options, const char* scope) {
  Edit(options, [&](auto& all) {
    all.loop.generate.cache_scope = all.session.cache_scope = Text(scope, "the cache scope");
  });
}

void anelm_options_set_template_variables(anelm_options* options, const char* json) {
  Edit(options, [&](auto& all) { all.variables_json = Text(json, "the variables' JSON"); });
}

void anelm_options_set_temperature(anelm_options* options, float temperature) {
  EditReply(options, [&](auto& reply) { reply.sampling.temperature = temperature; });
}

void anelm_options_set_top_k(anelm_options* options, int32_t top_k) {
  EditReply(options, [&](auto& reply) { reply.sampling.top_k = top_k; });
}

void anelm_options_set_top_p(anelm_options* options, float top_p) {
  EditReply(options, [&](auto& reply) { reply.sampling.top_p = top_p; });
}

void anelm_options_set_min_p(anelm_options* options, float min_p) {
  EditReply(options, [&](auto& reply) { reply.sampling.min_p = min_p; });
}

void anelm_options_set_repetition_penalty(anelm_options* options, float penalty) {
  EditReply(options, [&](auto& reply) { reply.sampling.repetition_penalty = penalty; });
}

void anelm_options_set_presence_penalty(anelm_options* options, float penalty) {
  EditReply(options, [&](auto& reply) { reply.sampling.presence_penalty = penalty; });
}

void anelm_options_set_frequency_penalty(anelm_options* options, float penalty) {
  EditReply(options, [&](auto& reply) { reply.sampling.frequency_penalty = penalty; });
}

void anelm_options_set_logit_bias(anelm_options* options, int32_t token_id, float bias) {
  EditReply(options, [&](auto& reply) { reply.sampling.logit_bias[token_id] = bias; });
}

void anelm_options_set_seed(anelm_options* options, uint64_t seed) {
  EditReply(options, [&](auto& reply) { reply.sampling.seed = seed; });
}

void anelm_options_set_max_tokens(anelm_options* options, int32_t count) {
  EditReply(options, [&](auto& reply) { reply.max_tokens = count; });
}

void anelm_options_add_stop(anelm_options* options, const char* text) {
  EditReply(options, [&](auto& reply) { reply.stop.push_back(Text(text, "a stop string")); });
}

void anelm_options_set_reasoning(anelm_options* options, bool enabled) {
  EditReply(options, [&](auto& reply) { reply.reasoning.enabled = enabled; });
}

void anelm_options_set_reasoning_budget(anelm_options* options, int32_t tokens) {
  EditReply(options, [&](auto& reply) { reply.reasoning.budget_tokens = tokens; });
}

void anelm_options_set_logprobs(anelm_options* options, int32_t alternatives) {
  EditReply(options, [&](auto& reply) { reply.logprobs = alternatives; });
}

void anelm_options_set_reply_start(anelm_options* options, const char* text) {
  EditReply(options, [&](auto& reply) { reply.reply_start = Text(text, "the reply's start"); });
}

void anelm_options_set_json_schema(anelm_options* options, const char* schema) {
  EditReply(options,
            [&](auto& reply) { reply.constraint = anelm::JsonSchema{Text(schema, "the schema")}; });
}

void anelm_options_set_json_object(anelm_options* options) {
  EditReply(options, [](auto& reply) { reply.constraint = anelm::JsonObject{}; });
}

void anelm_options_set_regex(anelm_options* options, const char* pattern) {
  EditReply(options,
            [&](auto& reply) { reply.constraint = anelm::Regex{Text(pattern, "the pattern")}; });
}

void anelm_options_set_lark(anelm_options* options, const char* grammar) {
  EditReply(options,
            [&](auto& reply) { reply.constraint = anelm::Lark{Text(grammar, "the grammar")}; });
}

void anelm_options_add_choice(anelm_options* options, const char* text) {
  EditReply(options, [&](auto& reply) {
    if (!std::holds_alternative<anelm::Choices>(reply.constraint)) {
      reply.constraint = anelm::Choices{};
    }
    std::get<anelm::Choices>(reply.constraint).texts.push_back(Text(text, "a choice"));
  });
}

void anelm_options_add_tool(anelm_options* options, const char* name, const char* description,
                            const char* parameters_json, anelm_tool_function function,
                            void* context) {
  Edit(options, [&](auto& all) {
    all.tools.push_back(
        {.tool = {Text(name, "a tool's name"), Text(description, "a tool's description"),
                  Text(parameters_json, "a tool's schema")}});
    if (function == nullptr) return;
    all.tools.back().run = [function, context](const std::string& arguments) {
      return anelm::c::RunTool(function, context, arguments);
    };
  });
}

void anelm_options_set_max_tool_rounds(anelm_options* options, int32_t rounds) {
  Edit(options, [&](auto& all) { all.loop.max_rounds = rounds; });
}

void anelm_options_set_tool_choice(anelm_options* options, anelm_tool_choice choice) {
  EditReply(options, [&](auto& reply) {
    reply.tool_use.choice = Known(choice, anelm::ToolChoice::kRequired, "tool choice");
  });
}

void anelm_options_set_required_tool(anelm_options* options, const char* name) {
  EditReply(options, [&](auto& reply) { reply.tool_use.name = Text(name, "the tool's name"); });
}

void anelm_options_set_single_tool_call(anelm_options* options, bool single) {
  EditReply(options, [&](auto& reply) { reply.tool_use.single_call = single; });
}

void anelm_options_set_strict_tools(anelm_options* options, bool strict) {
  EditReply(options, [&](auto& reply) { reply.tool_use.strict = strict; });
}

void anelm_options_set_session_name(anelm_options* options, const char* name) {
  Edit(options, [&](auto& all) { all.session.name = Text(name, "the session's name"); });
}

void anelm_options_set_persistent(anelm_options* options, bool persistent) {
  Edit(options, [&](auto& all) { all.session.persistent = persistent; });
}

void anelm_options_set_drop_oldest(anelm_options* options, bool drop) {
  Edit(options, [&](auto& all) {
    all.session.overflow = drop ? anelm::Overflow::kDropOldest : anelm::Overflow::kError;
  });
}

void anelm_options_set_wait(anelm_options* options, bool wait) {
  Edit(options, [&](auto& all) { all.wait = wait; });
}

void anelm_options_set_dimensions(anelm_options* options, int32_t dimensions) {
  Edit(options, [&](auto& all) { all.embed.dimensions = dimensions; });
}

void anelm_options_set_prompt_name(anelm_options* options, const char* name) {
  Edit(options, [&](auto& all) { all.embed.prompt_name = Text(name, "the prompt's name"); });
}

void anelm_options_set_truncate(anelm_options* options, bool truncate) {
  Edit(options, [&](auto& all) { all.embed.truncate = truncate; });
}

void anelm_tool_output_write(anelm_tool_output* output, const char* text) {
  Edit(output, [&](auto& written) { written.text += Text(text, "a tool's output"); });
}
