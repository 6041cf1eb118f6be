#include "tools/gateway/openai/routes.h"

#include <fmt/core.h>

#include <utility>

#include "tools/common/field.h"
#include "tools/gateway/openai/api_error.h"

namespace anelm_gateway {
namespace {

constexpr std::string_view kModelPrefix = "/v1/models/";

constexpr std::pair<std::string_view, Endpoint> kRoutes[] = {
    {"/v1/chat/completions", Endpoint::kChat},
    {"/v1/completions", Endpoint::kText},
    {"/v1/embeddings", Endpoint::kEmbeddings},
    {"/v1/models", Endpoint::kModels}};

// By how a path ends, the first that fits: other servers' routes, and ours under a wrong base URL.
constexpr std::string_view kChat = "POST /v1/chat/completions";
constexpr std::string_view kInfill = "POST /v1/completions with `suffix`";
constexpr std::pair<std::string_view, std::string_view> kNearest[] = {
    {"/chat/completions", kChat},
    {"/responses", kChat},
    {"/messages", kChat},
    {"/chat", kChat},
    {"/fim/completions", kInfill},
    {"/infill", kInfill},
    {"/completions", "POST /v1/completions"},
    {"/completion", "POST /v1/completions"},
    {"/generate", "POST /v1/completions"},
    {"/embeddings", "POST /v1/embeddings"},
    {"/embed", "POST /v1/embeddings"},
    {"/models", "GET /v1/models"},
    {"/tags", "GET /v1/models"}};

std::string Tidied(std::string_view path) {
  std::string tidy;
  for (const char c : path) {
    if (c != '/' || !tidy.ends_with('/')) tidy += c;
  }
  if (tidy.size() > 1 && tidy.ends_with('/')) tidy.pop_back();
  return tidy;
}

std::string_view NearestTo(std::string_view path) {
  for (const auto& [ending, nearest] : kNearest) {
    if (path.ends_with(ending)) return nearest;
  }
  return "POST /v1/chat/completions, /v1/completions or /v1/embeddings, or GET /v1/models";
}

}  // namespace

Route FindRoute(std::string_view path) {
  const std::string tidy = Tidied(path);
  for (const auto& [known, endpoint] : kRoutes) {
    if (tidy == known) return {endpoint};
  }
  if (tidy.starts_with(kModelPrefix)) return {Endpoint::kModel, tidy.substr(kModelPrefix.size())};
  throw ApiError(
      404, "unknown_url",
      fmt::format("this gateway has no {}; use {}", anelm_tools::Abridged(tidy), NearestTo(tidy)));
}

}  // namespace anelm_gateway
