#include "tests/scripted/script.h"

#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

namespace anelmd::test {
namespace {

constexpr size_t kNowhere = std::string::npos;

struct Rule {
  std::string when, say;
  int token_ms = 0;
};

struct Script {
  std::shared_ptr<const Tokenizer> tokenizer;
  TokenId end_token = 0;
  std::string reply_header;
  std::vector<Rule> rules;

  TokenId operator()(std::span<const TokenId> history) const {
    std::string text;
    for (const TokenId token : history) text += tokenizer->vocabulary().entries().at(token).bytes;
    const size_t header = text.rfind(reply_header);
    const Rule* chosen = nullptr;
    size_t latest = 0;
    for (const Rule& rule : rules) {
      const size_t at = std::string_view(text).substr(0, header).rfind(rule.when);
      const size_t end = rule.when.empty() ? 0 : at + rule.when.size();
      if (at == kNowhere || (chosen != nullptr && end <= latest)) continue;
      chosen = &rule;
      latest = end;
    }
    if (chosen == nullptr) return end_token;
    std::this_thread::sleep_for(std::chrono::milliseconds(chosen->token_ms));
    return Next(chosen->say,
                text.substr(header == kNowhere ? latest : header + reply_header.size()));
  }

  [[nodiscard]] TokenId Next(std::string_view say, std::string_view said) const {
    // The daemon may have skipped the thought, or cut it short.
    constexpr std::string_view kEndOfThought = "</think>\n\n";
    if (said.find(kEndOfThought) != kNowhere) {
      for (std::string_view* text : {&say, &said}) {
        const size_t end = text->find(kEndOfThought);
        if (end != kNowhere) text->remove_prefix(end + kEndOfThought.size());
      }
    }
    if (!say.starts_with(said)) return end_token;
    say.remove_prefix(said.size());
    TokenId longest = end_token;
    size_t length = 0;
    for (TokenId token = 0; token < tokenizer->size(); ++token) {
      const std::string& bytes = tokenizer->vocabulary().entries()[token].bytes;
      if (bytes.size() <= length || !say.starts_with(bytes)) continue;
      longest = token;
      length = bytes.size();
    }
    return longest;
  }
};

}  // namespace

ScriptedBackend::Script ReadScript(const std::filesystem::path& file,
                                   std::shared_ptr<const Tokenizer> tokenizer, TokenId end_token) {
  const auto json = nlohmann::json::parse(std::ifstream(file));
  Script script{std::move(tokenizer), end_token, json.at("reply_header")};
  for (const auto& rule : json.at("rules")) {
    script.rules.push_back({rule.at("when"), rule.at("say"), rule.value("token_ms", 0)});
  }
  return script;
}

}  // namespace anelmd::test
