#include "tools/anelmctl/reply_output.h"

#include <fmt/core.h>

#include <cstdlib>
#include <optional>
#include <utility>

#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/tool_calls.h"

namespace anelmctl {

bool WasSimulated(const anelm::Client& client, const anelm::GenerateResult& result) {
  const bool is_bundle = result.backend == "coreml";
  if (result.backend != "ane" && !is_bundle) return false;
  try {
    const auto status = client.GetStatus({.timeout = std::chrono::seconds(5)});
    if (!is_bundle) return status.neural_engine && status.neural_engine->simulated;
    for (const anelm::ModelInfo& model : status.loaded_models) {
      if (model.residency && model.residency->backend == "coreml")
        return model.residency->simulated;
    }
  } catch (const anelm::Error&) {  // NOLINT(bugprone-empty-catch)
    // The daemon stopped as the reply ended, and the reply is still good.
  }
  return std::getenv(is_bundle ? "ANELM_COREML_LIBRARY" : "ANELM_E5RT_LIBRARY") != nullptr;
}

void ReplyPrinter::Print(const anelm::Delta& delta) {
  Console::CheckReader();
  if (console_.json()) {
    console_.Settle();
    return;
  }
  console_.Think(delta.reasoning);
  PrintText(std::exchange(start_, "") + delta.text);
}

void ReplyPrinter::Finish(anelm::GenerateResult result, bool end_line) {
  const bool simulated = (arguments_.stats || console_.json()) && WasSimulated(client_, result);
  if (console_.json()) {
    result.text.insert(0, start_);
    console_.PrintLine(ToJson(result, simulated).Dump());
  } else {
    PrintText(start_);
    PrintCalls(result);
    if (end_line && result.tool_calls.empty()) console_.Print("\n");
    if (!result.logprobs.empty()) console_.Note(FormatLogprobs(result.logprobs));
  }
  console_.Settle();
  PrintNotes(result);
  if (arguments_.stats) console_.Note(FormatStats(result, simulated));
}

void ReplyPrinter::EndLine() {
  if (line_open_) PrintText("\n");
}

void ReplyPrinter::PrintText(std::string_view text) {
  if (!text.empty()) line_open_ = text.back() != '\n';
  console_.Print(text);
}

void ReplyPrinter::PrintCalls(const anelm::GenerateResult& result) {
  for (const anelm::ToolCall& call : result.tool_calls) {
    EndLine();
    if (const std::optional<std::string> line = CallLine(call)) {
      console_.PrintLine(*line);
    } else {
      console_.Note(fmt::format("[an unfinished call of {}: {}]", OneLine(call.name),
                                OneLine(call.arguments_json)));
    }
  }
}

void ReplyPrinter::PrintNotes(const anelm::GenerateResult& result) {
  for (const std::string& warning : result.warnings) console_.Note("warning: " + OneLine(warning));
  if (!result.dropped_message_ids.empty())
    console_.Note(FormatDropped(result.dropped_message_ids.size()));
  if (result.replayed) console_.Note("[the stored reply to this --request-id]");
  if (!result.fallback_reason.empty()) {
    console_.Note(FormatFallback(result.backend, result.fallback_reason));
  }
  if (result.finish_reason == anelm::FinishReason::kLength) {
    const int32_t tokens = result.usage.generated_tokens;
    const char* cause = result.context_full              ? "because the model's context is full"
                        : arguments_.generate.max_tokens ? "by --max-tokens"
                                                         : "by the default --max-tokens";
    const bool only_thought =
        !result.reasoning.empty() && result.text.empty() && result.tool_calls.empty();
    console_.Note(fmt::format("[cut off after {} {}{}]", Counted(tokens, "token"), cause,
                              only_thought ? ", before any answer; see --think-budget" : ""));
  }
  if (result.finish_reason == anelm::FinishReason::kInterrupted) console_.Note("[interrupted]");
}

}  // namespace anelmctl
