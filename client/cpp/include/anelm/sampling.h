#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "anelm/input.h"
#include "anelm/output.h"
#include "anelm/priority.h"

namespace anelm {

// How the next token is chosen. What is not set takes the model's default. sampling.proto gives
// the ranges, and the order of the steps.
struct Sampling {
  std::optional<float> temperature = {};  // 0 always takes the likeliest token
  std::optional<int32_t> top_k = {};
  std::optional<float> top_p = {};
  std::optional<float> min_p = {};
  std::optional<float> repetition_penalty = {};
  std::optional<float> presence_penalty = {};
  std::optional<float> frequency_penalty = {};
  std::map<TokenId, float> logit_bias = {};
  std::optional<uint64_t> seed = {};  // default: a random one, which the result reports

  bool operator==(const Sampling&) const = default;
};

struct GenerateOptions {
  Sampling sampling = {};
  std::optional<int32_t> max_tokens = {};  // default 4096
  std::vector<std::string> stop = {};      // the reply ends before the first of these
  bool ignore_end_tokens = false;          // so that a benchmark gets all of `max_tokens`
  bool no_fallback = false;                // forbids the CPU to take over from the Neural Engine
  std::optional<Priority> priority = {};   // default: normal
  // Makes a session's turn safe to retry: a repeat gives the stored turn, and changes nothing.
  std::string request_id = {};
  // A call outside a session shares cached prefixes only with its user's work of the same scope.
  std::string cache_scope = {};
  // The daemon guesses tokens ahead and checks them, which changes a reply's speed and nothing
  // else.
  bool no_speculation = false;
  std::string draft_model = {};  // a small model with the same tokens, which makes guesses too
  Constraint constraint = {};
  ToolUse tool_use = {};
  Reasoning reasoning = {};
  std::optional<int32_t> logprobs = {};  // asks for them, with 0 to 20 alternatives to a token
  // For a chat: the start of the answer. The reply holds only what follows it.
  std::string reply_start = {};
};

}  // namespace anelm
