#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/model/description.h"
#include "daemon/text/vocabulary.h"

namespace anelmd {

// What transformers 5 makes of a model's tokenizer files. Its classes for Llama 2, Qwen2 and
// GPT-2 keep the vocabulary and merges of tokenizer.json and replace the rest.
struct TokenizerRecipe {
  std::string json;  // for anelm_tokenizer_new()
  DecoderRules decoder;
  std::vector<TokenId> start_tokens;    // what the post-processor puts before a text
  std::vector<TokenId> closing_tokens;  // and after it
};

absl::StatusOr<TokenizerRecipe> MakeTokenizerRecipe(const TokenizerData& data,
                                                    std::string_view architecture);

}  // namespace anelmd
