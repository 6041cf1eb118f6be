#include "tools/anelmctl/reply_output.h"

#include <fmt/core.h>

#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {

void PrintDelta(Console& console, const anelm::Delta& delta) {
  Console::CheckReader();
  if (console.json()) {
    console.Settle();
    return;
  }
  console.Think(delta.reasoning);
  console.Print(delta.text);
}

void PrintEnding(Console& console, const anelm::GenerateResult& result,
                 const anelm::GenerateOptions& options, bool stats) {
  if (console.json()) console.PrintLine(ToJson(result).Dump());
  console.Settle();
  if (!result.fallback_reason.empty()) {
    console.Note(FormatFallback(result.backend, result.fallback_reason));
  }
  if (result.finish_reason == anelm::FinishReason::kLength) {
    const int32_t tokens = result.usage.generated_tokens;
    const char* cause = result.context_full  ? "because the model's context is full"
                        : options.max_tokens ? "by --max-tokens"
                                             : "by the default --max-tokens";
    console.Note(
        fmt::format("[cut off after {} token{} {}]", tokens, tokens == 1 ? "" : "s", cause));
  }
  if (result.finish_reason == anelm::FinishReason::kInterrupted) console.Note("[interrupted]");
  if (stats) console.Note(FormatStats(result));
}

}  // namespace anelmctl
