#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "anelm/input.h"

// What shapes a reply. output.proto has the details.
namespace anelm {

struct JsonSchema {
  std::string json;
};
struct JsonObject {};
struct Regex {
  std::string pattern;  // which the whole answer matches
};
struct Choices {
  std::vector<std::string> texts;
};
struct Lark {
  std::string grammar;
};

// What an answer must look like. It binds neither a thought nor a tool call, and a reply that ends
// with FinishReason::kLength is incomplete. One that cannot be enforced is kInvalidConstraint.
using Constraint = std::variant<std::monostate, JsonSchema, JsonObject, Regex, Choices, Lark>;

enum class ToolChoice { kAuto = 1, kNone = 2, kRequired = 3 };

// How one reply uses the tools of TemplateOptions.
struct ToolUse {
  std::optional<ToolChoice> choice = {};  // default: kAuto, or kRequired with `name`
  std::string name = {};                  // the one tool that the reply calls, once
  bool single_call = false;
  bool strict = false;  // refuses a schema that cannot be wholly enforced, in place of a warning
  bool drop_if_unsupported = false;  // else a model that takes no tools is kCapabilityMissing
};

// How much a model that can think does so.
struct Reasoning {
  std::optional<bool> enabled = {};  // default: as the model's template has it
  std::optional<int32_t> budget_tokens = {};
};

// A piece of a tool call. Only a call's first piece has its id and name.
struct ToolCallDelta {
  int32_t index = 0;
  std::string id;
  std::string name;
  std::string arguments_json;  // more of them
};

// In nats, with no sampling settings or constraint applied.
struct TokenLogprob {
  TokenId token_id = 0;
  std::string piece;  // its bytes, which may be part of a character
  float logprob = 0;
};

// One place in a reply.
struct Logprobs {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // best first
};

}  // namespace anelm
