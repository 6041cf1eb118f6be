#include <fmt/core.h>

#include <cmath>
#include <map>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

// A token as it reads inside a text. SentencePiece drops the space that starts a text, so the
// token is decoded after a copy of itself.
std::string Spell(const anelm::Client& client, const std::string& model, anelm::TokenId id) {
  const std::string alone = client.Detokenize(model, {id});
  const std::string twice = client.Detokenize(model, {id, id});
  return Json(twice.starts_with(alone) ? twice.substr(alone.size()) : alone).Dump();
}

std::string TokenTable(const anelm::Client& client, const std::string& model,
                       const std::vector<anelm::TokenScore>& tokens) {
  std::map<anelm::TokenId, std::string> spellings;
  const auto spelling = [&](anelm::TokenId id) {
    const auto [entry, is_new] = spellings.try_emplace(id);
    if (is_new) entry->second = Spell(client, model, id);
    return entry->second;
  };
  Rows rows = {{"ID", "TOKEN", " LOGPROB", "LIKELIEST", " LOGPROB"}};
  for (const anelm::TokenScore& token : tokens) {
    rows.push_back({std::to_string(token.token_id), spelling(token.token_id),
                    fmt::format("{:8.4f}", token.logprob), spelling(token.top_token_id),
                    fmt::format("{:8.4f}", token.top_logprob)});
  }
  return Table(rows);
}

}  // namespace

int Score(const Arguments& arguments, const anelm::Client& client, Console& console) {
  anelm::ScoreOptions options{.no_fallback = arguments.generate.no_fallback,
                              .priority = arguments.generate.priority,
                              .cache_scope = arguments.generate.cache_scope};
  if (arguments.context && !arguments.context->empty()) options.context = *arguments.context;
  const anelm::ScoreResult result =
      client.Score(arguments.model, ArgumentOrStdin(console, arguments.text, "the text"), options);
  if (!result.fallback_reason.empty()) {
    console.Note(FormatFallback(result.backend, result.fallback_reason));
  }
  const double perplexity =
      std::exp(-result.total_logprob / static_cast<double>(result.tokens.size()));
  if (console.json()) {
    console.PrintLine(ToJson(result, perplexity).Dump());
    return 0;
  }
  console.PrintLine(TokenTable(client, arguments.model, result.tokens));
  console.Print(Table({{"tokens", std::to_string(result.tokens.size())},
                       {"total logprob", fmt::format("{:.4f}", result.total_logprob)},
                       {"perplexity", fmt::format("{:.4f}", perplexity)}}));
  return 0;
}

}  // namespace anelmctl
