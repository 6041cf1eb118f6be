#include "daemon/model/gguf_word_rules.h"

#include <fmt/core.h>

#include <initializer_list>

#include "absl/strings/str_join.h"

namespace anelmd {
namespace {

// Patterns are those of the models' own tokenizer.json files, with JSON's doubled backslashes.

constexpr const char* kEachDigit = R"({"type": "Digits", "individual_digits": true})";

std::string Split(std::string_view pattern) {
  return fmt::format(
      R"({{"type": "Split", "pattern": {{"Regex": "{}"}}, "behavior": "Isolated", "invert": false}})",
      pattern);
}

std::string Bytes(bool split_as_gpt2) {
  return fmt::format(
      R"({{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": {}}})",
      split_as_gpt2);
}

std::string Sequence(std::initializer_list<std::string> stages) {
  return fmt::format(R"({{"type": "Sequence", "pretokenizers": [{}]}})",
                     absl::StrJoin(stages, ", "));
}

// GPT-4's rule, whose users differ in how many digits make a word.
std::string Gpt4Words(std::string_view digits) {
  return Sequence({Split(fmt::format(
                       "{}|{}|{}", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+)",
                       digits, R"( ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+)")),
                   Bytes(false)});
}

constexpr const char* kTekkenWords =
    R"([^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]*[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]+|)"
    R"([^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]+[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]*|)"
    R"(\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+)";

}  // namespace

std::optional<WordRules> FindWordRules(std::string_view name) {
  if (name == "llama-bpe" || name == "llama3" || name == "llama-v3") {
    return WordRules{.pre_tokenizer = Gpt4Words(R"(\\p{N}{1,3})"),
                     .ignore_merges = true,
                     .starts_with_bos = true};
  }
  if (name == "smaug-bpe" || name == "dbrx") {
    return WordRules{.pre_tokenizer = Gpt4Words(R"(\\p{N}{1,3})")};
  }
  if (name == "qwen2" || name == "deepseek-r1-qwen") {
    return WordRules{.normalizer = R"({"type": "NFC"})", .pre_tokenizer = Gpt4Words(R"(\\p{N})")};
  }
  // transformers 5 reads SmolLM's files as GPT-2's, without the step that sets digits apart.
  if (name == "gpt-2" || name == "smollm") return WordRules{.pre_tokenizer = Bytes(true)};
  if (name == "starcoder" || name == "refact") {
    return WordRules{.pre_tokenizer = Sequence({kEachDigit, Bytes(true)})};
  }
  if (name == "tekken" || name == "pixtral") {
    return WordRules{.pre_tokenizer = Sequence({Split(kTekkenWords), Bytes(false)}),
                     .ignore_merges = true,
                     .starts_with_bos = true};
  }
  if (name == "deepseek-coder") {
    return WordRules{.pre_tokenizer = Sequence(
                         {Split(R"([\r\n])"), Split(R"(\\s?\\p{L}+)"), Split(R"(\\s?\\p{P}+)"),
                          Split(R"([\u0800-\u9FA5\uAC00-\uD7FF]+)"), kEachDigit, Bytes(false)})};
  }
  return std::nullopt;
}

}  // namespace anelmd
