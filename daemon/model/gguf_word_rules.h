#pragma once

#include <optional>
#include <string>
#include <string_view>

// A GGUF file only names how its byte-level tokenizer splits text into words. Private to this
// folder.
namespace anelmd {

struct WordRules {
  // As tokenizer.json has them.
  std::string normalizer = "null";
  std::string pre_tokenizer;
  bool ignore_merges = false;

  bool starts_with_bos = false;  // where the file does not say
};

// By the value of tokenizer.ggml.pre.
std::optional<WordRules> FindWordRules(std::string_view name);

}  // namespace anelmd
