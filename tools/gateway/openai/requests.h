#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "anelm/embedding.h"
#include "anelm/input.h"
#include "anelm/sampling.h"

// Request bodies, read into the SDK's terms. A field that we do not know is ignored, and a null is
// an absent field. Each function throws ApiError and nothing else.
namespace anelm_gateway {

inline constexpr size_t kMaxBodyBytes = size_t{16} << 20U;
inline constexpr int kMaxChoices = 16;  // `n` times the number of prompts

// A chat completion or a text completion.
struct CompletionRequest {
  enum class Kind { kChat, kText };

  Kind kind = Kind::kChat;
  std::string model;                  // empty if it names none
  std::vector<anelm::Input> prompts;  // a chat has one
  std::vector<std::string> echoes;    // with `echo`, what comes before each prompt's choices
  int n = 1;                          // choices to a prompt
  anelm::GenerateOptions options;
  bool stream = false;
  bool include_usage = false;

  // Those of the first prompt come first.
  [[nodiscard]] size_t choices() const { return prompts.size() * n; }
};

struct EmbeddingRequest {
  std::string model;
  std::vector<anelm::Input> inputs;
  anelm::EmbedOptions options;
  bool base64 = false;
};

CompletionRequest ParseChatRequest(std::string_view body);
CompletionRequest ParseTextRequest(std::string_view body);
EmbeddingRequest ParseEmbeddingRequest(std::string_view body);

}  // namespace anelm_gateway
