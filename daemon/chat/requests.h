#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "daemon/base/caller.h"
#include "daemon/base/token.h"
#include "daemon/store/session_record.h"
#include "daemon/text/constraint.h"
#include "daemon/text/conversation.h"

// What callers ask and get, whatever the transport. The protos document each field. Nothing here
// has been checked yet.
namespace anelmd {

struct ChatInput {
  std::vector<Message> messages;
  std::optional<TemplateOptions> options;  // a `unix_time` of 0 means now
};

struct RawText {
  std::string text;
};

struct InfillInput {
  std::string prefix, suffix;
};

using Input = std::variant<std::monostate, ChatInput, RawText, std::vector<TokenId>, InfillInput>;

enum class ToolChoice : uint8_t { kAuto, kNone, kRequired };

struct ToolUse {
  std::optional<ToolChoice> choice;
  std::string name;
  bool single_call = false;
  bool strict = false;
  bool drop_if_unsupported = false;
};

struct Reasoning {
  std::optional<bool> enabled;
  std::optional<int> budget_tokens;
};

struct SamplingRequest {
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::map<TokenId, float> logit_bias;
  std::optional<uint64_t> seed;
};

struct GenerateRequest {
  std::string model;
  std::string session;
  Input input;
  SamplingRequest sampling;
  std::optional<int> max_tokens;
  std::vector<std::string> stop;
  bool ignore_end_tokens = false;
  bool no_fallback = false;
  Priority priority = Priority::kNormal;
  std::string request_id;
  std::string cache_scope;
  bool no_speculation = false;
  std::string draft_model;
  std::optional<Constraint> constraint;
  ToolUse tool_use;
  Reasoning reasoning;
  std::optional<int> logprobs;
  std::string reply_start;
};

struct ScoreRequest {
  std::string model;
  Input context;
  Input continuation;
  bool no_fallback = false;
  Priority priority = Priority::kNormal;
  std::string cache_scope;
};

// What is known of a call once its prompt is about to be read.
struct PromptStart {
  std::string model;
  int prompt_tokens = 0;
  int cached_tokens = 0;
};

// A piece of a tool call, of which only the first has an id and a name.
struct CallDelta {
  int index = 0;
  std::string id, name, arguments_json;
};

struct PieceLogprob {
  TokenId token = 0;
  std::string piece;
  float logprob = 0.0F;
};

struct PlaceLogprobs {
  PieceLogprob chosen;
  std::vector<PieceLogprob> top;
};

struct ReplyDelta {
  std::string text;
  std::string reasoning;
  std::vector<TokenId> tokens;
  std::vector<CallDelta> calls;  // at most one piece of each
  std::vector<PlaceLogprobs> logprobs;

  [[nodiscard]] bool empty() const {
    return text.empty() && reasoning.empty() && tokens.empty() && calls.empty();
  }

  void AddArguments(int index, std::string_view more);

  // Leaves out the log-probabilities, which are large and which nothing keeps.
  void Append(const ReplyDelta& more);
};

struct GenerateResult {
  FinishReason finish_reason = FinishReason::kLength;
  std::string stop;
  int prompt_tokens = 0;
  int cached_tokens = 0;
  int generated_tokens = 0;
  std::chrono::nanoseconds load_time{}, prompt_time{}, generation_time{};
  std::string model;
  std::string backend;
  uint64_t seed = 0;
  std::string message_id;
  std::string fallback_reason;
  bool context_full = false;
  std::vector<std::string> dropped_message_ids;
  bool replayed = false;
  int guessed_tokens = 0;
  int accepted_guesses = 0;
  int reasoning_tokens = 0;
  std::vector<std::string> warnings;
};

}  // namespace anelmd
