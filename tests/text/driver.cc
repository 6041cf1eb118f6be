// Lets the Python tests compare the text library with transformers. Reads one JSON
// object with a tokenizer or GGUF file, a template, texts and chats, and writes the results for
// them.

#include <iostream>
#include <nlohmann/json.hpp>

#include "tests/text/fixtures.h"

namespace anelmd {
namespace {

using Json = nlohmann::json;

absl::StatusOr<Json> Answer(const Json& request) {
  TokenizerData data = test::TinyTokenizerData("llama3");
  if (request.contains("tokenizer")) {
    data.tokenizer_json = request.at("tokenizer");
    data.tokenizer_config_json = request.at("config");
    data.special_tokens = request.at("special_tokens");
  }
  if (request.contains("gguf")) {
    ASSIGN_OR_RETURN(const ModelDescription model,
                     ReadModelDescription(request.at("gguf").get<std::string>()));
    data = model.tokenizer;
  }
  data.chat_templates["default"] = request.at("template");
  ASSIGN_OR_RETURN(const auto tokenizer, Tokenizer::Create(data, "llama"));
  Json answer;
  for (const Json& text : request.value("texts", Json::array())) {
    ASSIGN_OR_RETURN(const auto ids, tokenizer->Encode(text.get<std::string>(), /*start=*/true));
    ASSIGN_OR_RETURN(const auto decoded, tokenizer->Decode(ids, /*keep_special=*/true));
    answer["texts"].push_back({{"ids", ids}, {"decoded", decoded}});
  }
  const ChatFormat format(data, tokenizer);
  for (const Json& given : request.at("chats")) {
    test::Chat chat = test::ReadChat(given);
    chat.options.unix_time = request.at("unix_time");
    const auto prompt = format.Encode(chat.messages, chat.options, chat.add_generation_prompt);
    answer["chats"].push_back(prompt.ok() ? Json{{"text", prompt->text}, {"ids", prompt->tokens}}
                                          : Json{{"reason", ReasonName(ReasonOf(prompt.status()))},
                                                 {"message", MessageOf(prompt.status())}});
  }
  return answer;
}

}  // namespace
}  // namespace anelmd

int main() try {
  const auto answer = anelmd::Answer(nlohmann::json::parse(std::cin));
  if (!answer.ok()) {
    std::cerr << answer.status() << '\n';
    return 1;
  }
  std::cout << *answer << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
