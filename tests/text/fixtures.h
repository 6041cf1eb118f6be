#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "daemon/text/chat_format.h"

namespace anelmd::test {

// A file of tests/data/text, which tools/fixtures/text_fixtures.py writes.
const nlohmann::json& TextFixture(const std::string& name);

// The tiny tokenizers, by their names in tokenizers.json.
std::vector<std::string> TokenizerStyles();
TokenizerData TinyTokenizerData(const std::string& style);
std::shared_ptr<const Tokenizer> TinyTokenizer(const std::string& style);

struct Chat {
  std::vector<Message> messages;
  TemplateOptions options;
  bool add_generation_prompt = true;
};

// Reads a Chat of tools/fixtures/text_cases.py.
Chat ReadChat(const nlohmann::json& json);

}  // namespace anelmd::test
