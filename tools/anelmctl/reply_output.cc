#include "tools/anelmctl/reply_output.h"

#include <fmt/core.h>

#include <cstdlib>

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

bool WasSimulated(const anelm::Client& client, const anelm::GenerateResult& result) {
  if (result.backend != "ane") return false;
  try {
    const auto engine = client.GetStatus({.timeout = std::chrono::seconds(5)}).neural_engine;
    return engine && engine->simulated;
  } catch (const anelm::Error&) {
    // The daemon stopped as the reply ended, and the reply is still good.
    return std::getenv("ANELM_E5RT_LIBRARY") != nullptr;
  }
}

void PrintEnding(const Arguments& arguments, const anelm::Client& client, Console& console,
                 const anelm::GenerateResult& result) {
  const bool simulated = (arguments.stats || console.json()) && WasSimulated(client, result);
  if (console.json()) console.PrintLine(ToJson(result, simulated).Dump());
  console.Settle();
  if (!result.dropped_message_ids.empty())
    console.Note(FormatDropped(result.dropped_message_ids.size()));
  if (result.replayed) console.Note("[the stored reply to this --request-id]");
  if (!result.fallback_reason.empty()) {
    console.Note(FormatFallback(result.backend, result.fallback_reason));
  }
  if (result.finish_reason == anelm::FinishReason::kLength) {
    const int32_t tokens = result.usage.generated_tokens;
    const char* cause = result.context_full             ? "because the model's context is full"
                        : arguments.generate.max_tokens ? "by --max-tokens"
                                                        : "by the default --max-tokens";
    console.Note(fmt::format("[cut off after {} {}]", Counted(tokens, "token"), cause));
  }
  if (result.finish_reason == anelm::FinishReason::kInterrupted) console.Note("[interrupted]");
  if (arguments.stats) console.Note(FormatStats(result, simulated));
}

}  // namespace anelmctl
