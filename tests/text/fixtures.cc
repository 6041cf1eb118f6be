#include "tests/text/fixtures.h"

#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "tests/support/files.h"

namespace anelmd::test {

using Json = nlohmann::json;

const Json& TextFixture(const std::string& name) {
  static std::map<std::string, Json> files;
  if (!files.contains(name)) files[name] = Json::parse(Slurp(DataPath("text") / name));
  return files[name];
}

std::vector<std::string> TokenizerStyles() {
  std::vector<std::string> styles;
  for (const auto& style : TextFixture("tokenizers.json").items()) styles.push_back(style.key());
  return styles;
}

TokenizerData TinyTokenizerData(const std::string& style) {
  const Json& described = TextFixture("tokenizers.json").at(style);
  Json file = described.at("file");
  file["model"] = TextFixture("models.json").at(described.at("model").get<std::string>());
  return {.tokenizer_json = file.dump(),
          .special_tokens = described.at("special_tokens"),
          .tokenizer_config_json = described.at("config").dump()};
}

std::shared_ptr<const Tokenizer> TinyTokenizer(const std::string& style) {
  const std::string architecture = TextFixture("tokenizers.json").at(style).at("architecture");
  auto tokenizer = Tokenizer::Create(TinyTokenizerData(style), architecture);
  if (!tokenizer.ok()) throw std::runtime_error(tokenizer.status().ToString());
  return *tokenizer;
}

Chat ReadChat(const Json& json) {
  static const std::map<std::string, Role> kRoles = {{"system", Role::kSystem},
                                                     {"user", Role::kUser},
                                                     {"assistant", Role::kAssistant},
                                                     {"tool", Role::kTool}};
  Chat chat = {
      .options = {.tools_json = json.at("tools"), .variables_json = json.at("variables").dump()},
      .add_generation_prompt = json.at("add_generation_prompt")};
  for (const Json& given : json.at("messages")) {
    Message message = {.role = kRoles.at(given.at("role")),
                       .name = given.value("name", ""),
                       .tool_call_id = given.value("tool_call_id", "")};
    if (given.contains("reasoning_content")) {
      message.parts.emplace_back(ReasoningPart{given.at("reasoning_content")});
    }
    message.parts.emplace_back(TextPart{given.at("content")});
    for (const Json& call : given.value("tool_calls", Json::array())) {
      const Json& function = call.at("function");
      message.parts.emplace_back(
          ToolCallPart{call.at("id"), function.at("name"), function.at("arguments")});
    }
    chat.messages.push_back(std::move(message));
  }
  return chat;
}

}  // namespace anelmd::test
