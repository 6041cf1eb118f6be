#include "tools/anelmctl/json_output.h"

#include <array>
#include <ctime>
#include <utility>

#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

std::string Rfc3339(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &utc)};
}

Json DefaultsJson(const anelm::Sampling& sampling) {
  Json object = Json::Object({});
  const auto add = [&](std::string_view key, const auto& value) {
    if (value) object.Set(key, *value);
  };
  add("temperature", sampling.temperature);
  add("top_k", sampling.top_k);
  add("top_p", sampling.top_p);
  add("min_p", sampling.min_p);
  add("repetition_penalty", sampling.repetition_penalty);
  add("presence_penalty", sampling.presence_penalty);
  add("frequency_penalty", sampling.frequency_penalty);
  return object;
}

Json CallsJson(const std::vector<anelm::ToolCall>& calls) {
  Json array = Json::Array();
  for (const anelm::ToolCall& call : calls) {
    const Json function = Json::Object({{"name", call.name}, {"arguments", call.arguments_json}});
    array.Append(Json::Object({{"id", call.id}, {"type", "function"}, {"function", function}}));
  }
  return array;
}

Json TokenJson(const anelm::TokenLogprob& token) {
  return Json::Object({{"token_id", token.token_id},
                       {"text", token.piece},
                       {"bytes", std::vector<uint8_t>(token.piece.begin(), token.piece.end())},
                       {"logprob", token.logprob}});
}

Json LogprobsJson(const std::vector<anelm::Logprobs>& places) {
  Json array = Json::Array();
  for (const anelm::Logprobs& place : places) {
    Json top = Json::Array();
    for (const anelm::TokenLogprob& token : place.top) top.Append(TokenJson(token));
    Json object = TokenJson(place.chosen);
    object.Set("top", std::move(top));
    array.Append(std::move(object));
  }
  return array;
}

Json MessageJson(const anelm::Message& message) {
  Json object =
      Json::Object({{"id", message.id}, {"role", NameOf(message.role)}, {"content", message.text}});
  if (!message.reasoning.empty()) object.Set("reasoning_content", message.reasoning);
  if (!message.name.empty()) object.Set("name", message.name);
  if (!message.tool_call_id.empty()) object.Set("tool_call_id", message.tool_call_id);
  if (!message.tool_calls.empty()) object.Set("tool_calls", CallsJson(message.tool_calls));
  return object;
}

Json ToolJson(const anelm::Tool& tool) {
  if (!tool.definition_json.empty()) return Json::Parse(tool.definition_json);
  Json function = Json::Object({{"name", tool.name}});
  if (!tool.description.empty()) function.Set("description", tool.description);
  if (!tool.parameters_json.empty()) function.Set("parameters", Json::Parse(tool.parameters_json));
  return Json::Object({{"type", "function"}, {"function", function}});
}

Json ResidencyJson(const anelm::Residency& place) {
  Json formats = Json::Object({});
  for (const anelm::FormatBytes& part : place.formats) formats.Set(part.format, part.bytes);
  return Json::Object({
      {"backend", place.backend},
      {"weights", place.weights},
      {"memory_bytes", place.memory_bytes},
      {"form", place.form},
      {"fallback_reason", place.fallback_reason},
      {"bytes_by_format", formats},
      {"context_tokens", place.context_tokens},
      {"simulated", place.simulated},
      {"fallback_memory_bytes", place.fallback_memory_bytes},
      {"pinned", place.pinned},
      {"busy", place.busy},
      {"expire_time", place.expire_time ? Json(Rfc3339(*place.expire_time)) : Json()},
  });
}

Json NeuralEngineJson(const anelm::NeuralEngineStatus& engine) {
  return Json::Object({
      {"started", engine.started},
      {"chip", engine.chip},
      {"simulated", engine.simulated},
      {"programs_loaded", engine.programs_loaded},
      {"program_budget", engine.program_budget},
  });
}

Json ProgressJson(const anelm::Progress& progress) {
  return Json::Object({{"stage", NameOf(progress.stage)},
                       {"done", progress.done},
                       {"total", progress.total},
                       {"item", progress.item}});
}

}  // namespace

std::string ErrorJson(std::string_view reason, std::string_view message) {
  return Json::Object({{"error", Json::Object({{"reason", reason}, {"message", message}})}}).Dump();
}

Json ToJson(const anelm::GenerateResult& result, bool simulated) {
  return Json::Object({
      {"text", result.text},
      {"reasoning", result.reasoning},
      {"token_ids", result.token_ids},
      {"finish_reason", NameOf(result.finish_reason)},
      {"stop", result.stop},
      {"prompt_tokens", result.usage.prompt_tokens},
      {"cached_tokens", result.usage.cached_tokens},
      {"generated_tokens", result.usage.generated_tokens},
      {"guessed_tokens", result.usage.guessed_tokens},
      {"accepted_guesses", result.usage.accepted_guesses},
      {"backend", result.backend},
      {"model", result.model},
      {"seed", result.seed},
      {"timings", Json::Object({{"load_seconds", Seconds(result.timings.load)},
                                {"prompt_seconds", Seconds(result.timings.prompt)},
                                {"generation_seconds", Seconds(result.timings.generation)}})},
      {"fallback_reason", result.fallback_reason},
      {"context_full", result.context_full},
      {"simulated", simulated},
      {"message_id", result.message_id},
      {"dropped_message_ids", result.dropped_message_ids},
      {"replayed", result.replayed},
      {"tool_calls", CallsJson(result.tool_calls)},
      {"reasoning_tokens", result.usage.reasoning_tokens},
      {"logprobs", LogprobsJson(result.logprobs)},
      {"warnings", result.warnings},
  });
}

Json ToJson(const anelm::TokenizeResult& result) {
  return Json::Object({{"token_ids", result.token_ids}, {"text", result.text}});
}

Json ToJson(const anelm::ScoreResult& result, double perplexity) {
  Json tokens = Json::Array();
  for (const anelm::TokenScore& token : result.tokens) {
    tokens.Append(Json::Object({{"token_id", token.token_id},
                                {"logprob", token.logprob},
                                {"top_token_id", token.top_token_id},
                                {"top_logprob", token.top_logprob}}));
  }
  return Json::Object({{"tokens", tokens},
                       {"total_logprob", result.total_logprob},
                       {"perplexity", perplexity},
                       {"backend", result.backend},
                       {"fallback_reason", result.fallback_reason}});
}

Json ToJson(const anelm::Embedding& embedding) {
  return Json::Object({{"values", embedding.values},
                       {"token_count", embedding.token_count},
                       {"truncated", embedding.truncated}});
}

Json ToJson(const anelm::ModelInfo& model) {
  return Json::Object({
      {"name", model.name},
      {"revision", model.revision},
      {"path", model.path},
      {"architecture", model.architecture},
      {"parameters", model.parameters},
      {"disk_bytes", model.disk_bytes},
      {"context_tokens", model.context_tokens},
      {"chat", model.chat},
      {"tools", model.tools},
      {"reasoning", model.reasoning},
      {"infill", model.infill},
      {"embedding_dimensions", model.embedding_dimensions},
      {"greedy_only", model.greedy_only},
      {"warnings", model.warnings},
      {"default_sampling", DefaultsJson(model.default_sampling)},
      {"residency", model.residency ? ResidencyJson(*model.residency) : Json()},
  });
}

Json ToJson(const anelm::Alias& alias) {
  return Json::Object({
      {"name", alias.name},
      {"model", alias.model},
      {"backend", alias.backend},
      {"weights", alias.weights},
      {"context_tokens", alias.context_tokens},
      {"keep_alive_seconds", alias.keep_alive ? Json(alias.keep_alive->count()) : Json()},
      {"pinned", alias.pinned},
      {"draft_model", alias.draft_model},
  });
}

Json ToJson(const anelm::RequestInfo& request) {
  return Json::Object({
      {"id", request.id},
      {"method", request.method},
      {"uid", request.uid},
      {"pid", request.pid},
      {"app", request.app},
      {"model", request.model},
      {"session", request.session},
      {"priority", request.priority ? Json(NameOf(*request.priority)) : Json()},
      {"age_seconds", Seconds(request.age)},
      {"progress", request.progress ? ProgressJson(*request.progress) : Json()},
      {"prompt_tokens", request.prompt_tokens},
      {"generated_tokens", request.generated_tokens},
  });
}

Json ToJson(const anelm::DaemonStatus& status) {
  return Json::Object({
      {"version", status.version},
      {"pid", status.pid},
      {"uptime_seconds", Seconds(status.uptime)},
      {"socket", status.socket},
      {"backends", status.backends},
      {"cpu_kernels", status.cpu_kernels},
      {"threads", status.threads},
      {"kv_used_bytes", status.kv_used_bytes},
      {"kv_budget_bytes", status.kv_budget_bytes},
      {"loaded_models", ToJson(status.loaded_models)},
      {"sessions", status.sessions},
      {"active_requests", status.active_requests},
      {"caller_uid", status.caller_uid},
      {"caller_app", status.caller_app},
      {"neural_engine", status.neural_engine ? NeuralEngineJson(*status.neural_engine) : Json()},
      {"caller_is_admin", status.caller_is_admin},
      {"activated_by", status.activated_by},
      {"executable", status.executable},
      {"config_file", status.config_file},
      {"state_dir", status.state_dir},
      {"hub_cache", status.hub_cache},
      {"weights_used_bytes", status.weights_used_bytes},
      {"weights_budget_bytes", status.weights_budget_bytes},
  });
}

Json ToJson(const anelm::SelfTestReport& report) {
  Json findings = Json::Array();
  for (const anelm::Finding& finding : report.findings) {
    findings.Append(Json::Object({{"id", finding.id},
                                  {"outcome", NameOf(finding.outcome)},
                                  {"question", finding.question},
                                  {"answer", finding.answer}}));
  }
  return Json::Object({
      {"simulated", report.simulated},
      {"version", report.version},
      {"chip", report.chip},
      {"os_build", report.os_build},
      {"passed", report.passed},
      {"findings", findings},
  });
}

Json SummaryJson(const anelm::SessionInfo& session) {
  return Json::Object({
      {"id", session.id},
      {"name", session.name},
      {"app", session.app},
      {"model", session.model},
      {"kind", NameOf(session.kind)},
      {"message_count", session.message_count},
      {"token_count", session.token_count},
      {"cached_tokens", session.cached_tokens},
      {"busy", session.busy},
      {"create_time", Rfc3339(session.create_time)},
      {"update_time", Rfc3339(session.update_time)},
      {"persistent", session.persistent},
      {"overflow", NameOf(session.overflow)},
      {"cache_scope", session.cache_scope},
      {"model_revision", session.model_revision},
  });
}

Json ToJson(const anelm::SessionInfo& session) {
  Json object = SummaryJson(session);
  if (session.kind == anelm::SessionKind::kTokens) {
    object.Set("token_ids", session.token_ids);
    return object;
  }
  Json messages = Json::Array();
  for (const anelm::Message& message : session.messages) messages.Append(MessageJson(message));
  object.Set("messages", messages);
  Json tools = Json::Array();
  for (const anelm::Tool& tool : session.options.tools) tools.Append(ToolJson(tool));
  object.Set("tools", tools);
  const std::string& variables = session.options.variables_json;
  object.Set("chat_template_kwargs", Json::Parse(variables.empty() ? "{}" : variables));
  return object;
}

Json ToJson(const anelm::SessionChange& change) {
  Json object = SummaryJson(change.session);
  object.Set("message_ids", change.message_ids);
  object.Set("dropped_message_ids", change.dropped_message_ids);
  return object;
}

}  // namespace anelmctl
