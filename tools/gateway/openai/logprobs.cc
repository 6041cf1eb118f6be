#include "tools/gateway/openai/logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <utility>

namespace anelm_gateway {
namespace {

using anelm_tools::Json;

// JSON has no infinity. This is OpenAI's number for a token that is all but impossible.
Json ValueOf(const anelm::TokenLogprob& token) {
  constexpr float kLeast = -9999;
  return std::isfinite(token.logprob) ? std::max(token.logprob, kLeast) : kLeast;
}

// Part of a character is spelled as OpenAI does, so that two such tokens differ.
std::string TextOf(const anelm::TokenLogprob& token) {
  const std::string& piece = token.piece;
  const bool ascii = std::ranges::all_of(piece, [](unsigned char c) { return c < 0x80; });
  if (ascii || Json::Parse(Json(piece).Dump()).text() == piece) return piece;
  std::string text = "bytes:";
  for (const unsigned char byte : piece) text += fmt::format("\\x{:02x}", byte);
  return text;
}

Json EntryOf(const anelm::TokenLogprob& token) {
  Json bytes = Json::Array();
  for (const unsigned char byte : token.piece) bytes.Append(static_cast<int>(byte));
  return Json::Object({{"token", TextOf(token)}, {"logprob", ValueOf(token)}, {"bytes", bytes}});
}

}  // namespace

Json ChatLogprobs(const std::vector<anelm::Logprobs>& places) {
  Json content = Json::Array();
  for (const anelm::Logprobs& place : places) {
    Json top = Json::Array();
    for (const anelm::TokenLogprob& token : place.top) top.Append(EntryOf(token));
    Json entry = EntryOf(place.chosen);
    entry.Set("top_logprobs", std::move(top));
    content.Append(std::move(entry));
  }
  Json logprobs = Json::Object({{"refusal", Json()}});
  logprobs.Set("content", std::move(content));
  return logprobs;
}

Json TextLogprobs(const std::vector<anelm::Logprobs>& places, int64_t& offset) {
  Json tokens = Json::Array();
  Json values = Json::Array();
  Json tops = Json::Array();
  Json offsets = Json::Array();
  for (const anelm::Logprobs& place : places) {
    tokens.Append(TextOf(place.chosen));
    values.Append(ValueOf(place.chosen));
    // In this form the chosen token is always among the alternatives.
    Json top = Json::Object({});
    for (const anelm::TokenLogprob& token : place.top) top.Set(TextOf(token), ValueOf(token));
    top.Set(TextOf(place.chosen), ValueOf(place.chosen));
    tops.Append(std::move(top));
    offsets.Append(offset);
    offset += std::ranges::count_if(place.chosen.piece,
                                    [](unsigned char c) { return (c & 0xC0U) != 0x80U; });
  }
  return Json::Object({{"tokens", tokens},
                       {"token_logprobs", values},
                       {"top_logprobs", tops},
                       {"text_offset", offsets}});
}

}  // namespace anelm_gateway
