#include "client/cpp/convert.h"

#include <fmt/core.h>

#include "client/cpp/text.h"

namespace anelm::internal {
namespace {

using std::chrono::nanoseconds;
using std::chrono::seconds;
using std::chrono::system_clock;

// The SDK's enums have the API's numbers. A value past `last` is newer than this SDK.
template <typename Enum>
Enum KnownUpTo(Enum last, int value) {
  return value > 0 && value <= static_cast<int>(last) ? static_cast<Enum>(value) : Enum::kUnknown;
}

nanoseconds SpanOf(const google::protobuf::Duration& span) {
  return seconds(span.seconds()) + nanoseconds(span.nanos());
}

system_clock::time_point TimeOf(const google::protobuf::Timestamp& time) {
  return system_clock::time_point(seconds(time.seconds())) +
         std::chrono::duration_cast<system_clock::duration>(nanoseconds(time.nanos()));
}

void Write(const Message& message, std::string_view what, v1::Message& out) {
  out.set_role(static_cast<v1::Role>(message.role));
  out.set_name(Utf8(message.name, what));
  out.set_tool_call_id(Utf8(message.tool_call_id, what));
  if (!message.reasoning.empty()) out.add_parts()->set_reasoning(Utf8(message.reasoning, what));
  if (!message.text.empty() || message.tool_calls.empty()) {
    out.add_parts()->set_text(Utf8(message.text, what));
  }
  for (const ToolCall& call : message.tool_calls) {
    v1::ToolCall& part = *out.add_parts()->mutable_tool_call();
    part.set_id(Utf8(call.id, what));
    part.set_name(Utf8(call.name, what));
    part.set_arguments_json(Utf8(call.arguments_json, what));
  }
}

// For the two requests that hold `messages` and `options`.
template <typename Proto>
void WriteChat(const std::vector<Message>& messages, const TemplateOptions& options, Proto& out) {
  for (size_t i = 0; i < messages.size(); ++i) {
    Write(messages[i], fmt::format("messages[{}]", i), *out.add_messages());
  }
  // A session refuses a turn that has options, even empty ones.
  if (options == TemplateOptions{}) return;
  v1::TemplateOptions& proto = *out.mutable_options();
  for (const Tool& tool : options.tools) {
    const std::string what = fmt::format("tools[{}]", proto.tools_size());
    v1::Tool& added = *proto.add_tools();
    added.set_name(Utf8(tool.name, what));
    added.set_description(Utf8(tool.description, what));
    added.set_parameters_json(Utf8(tool.parameters_json, what));
    added.set_definition_json(Utf8(tool.definition_json, what));
  }
  proto.set_variables_json(Utf8(options.variables_json, "variables_json"));
  if (options.time) {
    const auto whole = std::chrono::floor<seconds>(*options.time);
    proto.mutable_time()->set_seconds(whole.time_since_epoch().count());
    proto.mutable_time()->set_nanos(
        static_cast<int32_t>(nanoseconds(*options.time - whole).count()));
  }
}

void Write(const Sampling& sampling, v1::Sampling& out) {
  if (sampling.temperature) out.set_temperature(*sampling.temperature);
  if (sampling.top_k) out.set_top_k(*sampling.top_k);
  if (sampling.top_p) out.set_top_p(*sampling.top_p);
  if (sampling.min_p) out.set_min_p(*sampling.min_p);
  if (sampling.repetition_penalty) out.set_repetition_penalty(*sampling.repetition_penalty);
  if (sampling.presence_penalty) out.set_presence_penalty(*sampling.presence_penalty);
  if (sampling.frequency_penalty) out.set_frequency_penalty(*sampling.frequency_penalty);
  for (const auto& [id, bias] : sampling.logit_bias) (*out.mutable_logit_bias())[id] = bias;
  if (sampling.seed) out.set_seed(*sampling.seed);
}

Sampling Read(const v1::Sampling& proto) {
  Sampling sampling;
  if (proto.has_temperature()) sampling.temperature = proto.temperature();
  if (proto.has_top_k()) sampling.top_k = proto.top_k();
  if (proto.has_top_p()) sampling.top_p = proto.top_p();
  if (proto.has_min_p()) sampling.min_p = proto.min_p();
  if (proto.has_repetition_penalty()) sampling.repetition_penalty = proto.repetition_penalty();
  if (proto.has_presence_penalty()) sampling.presence_penalty = proto.presence_penalty();
  if (proto.has_frequency_penalty()) sampling.frequency_penalty = proto.frequency_penalty();
  for (const auto& entry : proto.logit_bias()) sampling.logit_bias[entry.first] = entry.second;
  if (proto.has_seed()) sampling.seed = proto.seed();
  return sampling;
}

Message Read(const v1::Message& proto) {
  Message message{.role = KnownUpTo(Role::kTool, proto.role()),
                  .name = proto.name(),
                  .tool_call_id = proto.tool_call_id(),
                  .id = proto.id()};
  for (const v1::Part& part : proto.parts()) {
    message.text += part.text();
    message.reasoning += part.reasoning();
    if (part.has_tool_call()) {
      const v1::ToolCall& call = part.tool_call();
      message.tool_calls.push_back({call.id(), call.name(), call.arguments_json()});
    }
  }
  return message;
}

TemplateOptions Read(const v1::TemplateOptions& proto) {
  TemplateOptions options{.variables_json = proto.variables_json()};
  for (const v1::Tool& tool : proto.tools()) {
    options.tools.push_back(
        {tool.name(), tool.description(), tool.parameters_json(), tool.definition_json()});
  }
  if (proto.has_time()) options.time = TimeOf(proto.time());
  return options;
}

Residency Read(const v1::Residency& proto) {
  Residency residency{.backend = proto.backend(),
                      .weights = proto.weights(),
                      .memory_bytes = proto.memory_bytes(),
                      .form = proto.form(),
                      .fallback_reason = proto.fallback_reason(),
                      .context_tokens = proto.context_tokens(),
                      .simulated = proto.simulated(),
                      .fallback_memory_bytes = proto.fallback_memory_bytes()};
  for (const v1::FormatBytes& part : proto.formats()) {
    residency.formats.push_back({part.format(), part.bytes()});
  }
  return residency;
}

NeuralEngineStatus Read(const v1::NeuralEngineStatus& proto) {
  return {proto.started(), proto.chip(), proto.simulated(), proto.programs_loaded(),
          proto.program_budget()};
}

}  // namespace

v1::Input ToProto(const Input& input, PlainText plain) {
  v1::Input out;
  if (const auto* text = std::get_if<std::string>(&input.value())) {
    if (plain == PlainText::kRaw) {
      out.set_text(Utf8(*text, "the text"));
    } else {
      Write(Message::User(*text), "the prompt", *out.mutable_chat()->add_messages());
    }
  } else if (const auto* chat = std::get_if<Chat>(&input.value())) {
    WriteChat(chat->messages, chat->options, *out.mutable_chat());
  } else if (const auto* raw = std::get_if<RawText>(&input.value())) {
    out.set_text(Utf8(raw->text, "the text"));
  } else if (const auto* tokens = std::get_if<Tokens>(&input.value())) {
    out.mutable_tokens()->mutable_ids()->Add(tokens->ids.begin(), tokens->ids.end());
  }
  return out;
}

v1::GenerateRequest ToProto(const Input& input, PlainText plain, const GenerateOptions& options) {
  v1::GenerateRequest out;
  if (!IsEmpty(input)) *out.mutable_input() = ToProto(input, plain);
  Write(options.sampling, *out.mutable_sampling());
  if (options.max_tokens) out.set_max_tokens(*options.max_tokens);
  for (const std::string& stop : options.stop) out.add_stop(Utf8(stop, "a stop string"));
  out.set_ignore_end_tokens(options.ignore_end_tokens);
  out.set_no_fallback(options.no_fallback);
  return out;
}

v1::CreateSessionRequest ToProto(const SessionOptions& options) {
  v1::CreateSessionRequest out;
  out.set_name(Utf8(options.name, "the session's name"));
  out.set_kind(static_cast<v1::SessionKind>(options.kind));
  WriteChat(options.messages, options.options, out);
  return out;
}

Progress FromProto(const v1::Progress& progress) {
  return {.stage = KnownUpTo(Stage::kChecking, progress.stage()),
          .done = progress.done(),
          .total = progress.total(),
          .item = progress.item()};
}

Delta FromProto(const v1::Delta& delta) {
  return {.text = delta.text(),
          .reasoning = delta.reasoning(),
          .token_ids = {delta.token_ids().begin(), delta.token_ids().end()}};
}

ScoreResult FromProto(const v1::ScoreResponse& response) {
  ScoreResult result{.total_logprob = response.total_logprob(),
                     .backend = response.backend(),
                     .fallback_reason = response.fallback_reason()};
  for (const v1::TokenScore& token : response.tokens()) {
    result.tokens.push_back(
        {token.token_id(), token.logprob(), token.top_token_id(), token.top_logprob()});
  }
  return result;
}

ModelInfo FromProto(const v1::Model& model) {
  ModelInfo info{.name = model.name(),
                 .revision = model.revision(),
                 .path = model.path(),
                 .architecture = model.architecture(),
                 .parameters = model.parameters(),
                 .disk_bytes = model.disk_bytes(),
                 .context_tokens = model.context_tokens(),
                 .chat = model.chat(),
                 .default_sampling = Read(model.default_sampling())};
  if (model.has_residency()) info.residency = Read(model.residency());
  return info;
}

SessionInfo FromProto(const v1::Session& session) {
  SessionInfo info{.id = session.id(),
                   .name = session.name(),
                   .app = session.app(),
                   .model = session.model(),
                   .kind = KnownUpTo(SessionKind::kTokens, session.kind()),
                   .token_ids = {session.token_ids().begin(), session.token_ids().end()},
                   .options = Read(session.options()),
                   .message_count = session.message_count(),
                   .token_count = session.token_count(),
                   .cached_tokens = session.cached_tokens(),
                   .busy = session.busy(),
                   .create_time = TimeOf(session.create_time()),
                   .update_time = TimeOf(session.update_time())};
  for (const v1::Message& message : session.messages()) info.messages.push_back(Read(message));
  return info;
}

DaemonStatus FromProto(const v1::GetStatusResponse& response) {
  return {.version = response.version(),
          .pid = response.pid(),
          .uptime = SpanOf(response.uptime()),
          .socket = response.socket(),
          .backends = {response.backends().begin(), response.backends().end()},
          .cpu_kernels = response.cpu_kernels(),
          .threads = response.threads(),
          .kv_used_bytes = response.kv_used_bytes(),
          .kv_budget_bytes = response.kv_budget_bytes(),
          .loaded_models = FromProto(response.loaded_models()),
          .sessions = response.sessions(),
          .active_requests = response.active_requests(),
          .caller_uid = response.caller_uid(),
          .caller_app = response.caller_app(),
          .neural_engine = response.has_neural_engine()
                               ? std::optional(Read(response.neural_engine()))
                               : std::nullopt};
}

SelfTestReport FromProto(const v1::SelfTestReport& report) {
  SelfTestReport out{.version = report.version(),
                     .chip = report.chip(),
                     .os_build = report.os_build(),
                     .simulated = report.simulated(),
                     .passed = report.passed()};
  for (const v1::Finding& finding : report.findings()) {
    out.findings.push_back({finding.id(), KnownUpTo(Outcome::kUnsettled, finding.outcome()),
                            finding.question(), finding.answer()});
  }
  return out;
}

void Complete(const v1::GenerateResult& ending, GenerateResult& result) {
  result.finish_reason = KnownUpTo(FinishReason::kInterrupted, ending.finish_reason());
  result.stop = ending.stop();
  result.usage = {.prompt_tokens = ending.usage().prompt_tokens(),
                  .cached_tokens = ending.usage().cached_tokens(),
                  .generated_tokens = ending.usage().generated_tokens()};
  result.timings = {.load = SpanOf(ending.timings().load()),
                    .prompt = SpanOf(ending.timings().prompt()),
                    .generation = SpanOf(ending.timings().generation())};
  result.model = ending.model();
  result.backend = ending.backend();
  result.seed = ending.seed();
  result.message_id = ending.message_id();
  result.fallback_reason = ending.fallback_reason();
  result.context_full = ending.context_full();
}

}  // namespace anelm::internal
