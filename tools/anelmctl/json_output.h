#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "anelm/anelm.h"
#include "tools/anelmctl/json.h"

// What --json prints. Scripts rely on these keys: add to them, and never rename one.
namespace anelmctl {

std::string ErrorJson(std::string_view reason, std::string_view message);

Json ToJson(const anelm::GenerateResult& result, bool simulated);
Json ToJson(const anelm::TokenizeResult& result);
Json ToJson(const anelm::ScoreResult& result, double perplexity);
Json ToJson(const anelm::Embedding& embedding);
Json ToJson(const anelm::ModelInfo& model);
Json ToJson(const anelm::Alias& alias);
Json ToJson(const anelm::RequestInfo& request);
Json ToJson(const anelm::DaemonStatus& status);
Json ToJson(const anelm::SelfTestReport& report);

// A session as a listing has it, and with its content. The second is a valid messages file.
Json SummaryJson(const anelm::SessionInfo& session);
Json ToJson(const anelm::SessionInfo& session);
Json ToJson(const anelm::SessionChange& change);

template <typename Item>
Json ToJson(const std::vector<Item>& items) {
  Json array = Json::Array();
  for (const Item& item : items) array.Append(ToJson(item));
  return array;
}

}  // namespace anelmctl
