#include "tools/gateway/openai/listings.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <bit>
#include <cmath>
#include <cstdint>

#include "tools/common/json.h"

namespace anelm_gateway {
namespace {

using anelm_tools::Json;

void AppendBase64(const std::vector<float>& values, std::string& out) {
  static_assert(std::endian::native == std::endian::little, "clients read little-endian floats");
  const size_t bytes = values.size() * sizeof(float);
  std::string text((bytes + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(values.data()),
                              static_cast<int>(bytes)));
  out += '"' + text + '"';
}

void AppendNumbers(const std::vector<float>& values, std::string& out) {
  out += '[';
  for (const float& value : values) {
    if (&value != values.data()) out += ',';
    out += std::isfinite(value) ? fmt::to_string(value) : "null";
  }
  out += ']';
}

Json Describe(const anelm::ModelInfo& model) {
  Json can = Json::Array();
  if (model.chat) can.Append("chat");
  if (model.tools) can.Append("tools");
  if (model.reasoning) can.Append("reasoning");
  if (model.infill) can.Append("infill");
  if (model.embedding_dimensions > 0) can.Append("embeddings");
  return Json::Object({{"id", model.name},
                       {"object", "model"},
                       {"created", 0},
                       {"owned_by", "anelm"},
                       {"context_length", model.context_tokens},
                       {"supports", can}});
}

}  // namespace

// Written as text, since a Json for each of millions of numbers would take twenty times the memory.
std::string EmbeddingsReply(const anelm::EmbedResult& result, const std::string& model,
                            bool base64) {
  std::string out = R"({"object": "list", "data": [)";
  int64_t tokens = 0;
  for (size_t i = 0; i < result.embeddings.size(); ++i) {
    out += fmt::format(R"({}{{"object": "embedding", "index": {}, "embedding": )",
                       i == 0 ? "" : ", ", i);
    (base64 ? AppendBase64 : AppendNumbers)(result.embeddings[i].values, out);
    out += '}';
    tokens += result.embeddings[i].token_count;
  }
  const Json usage = Json::Object({{"prompt_tokens", tokens}, {"total_tokens", tokens}});
  out += fmt::format(R"(], "model": {}, "fingerprint": {}, "usage": {}}})", Json(model).Dump(),
                     Json(result.fingerprint).Dump(), usage.Dump());
  return out;
}

std::string ModelReply(const anelm::ModelInfo& model) { return Describe(model).Dump(); }

std::string ModelsReply(const std::vector<anelm::ModelInfo>& models) {
  Json data = Json::Array();
  for (const anelm::ModelInfo& model : models) data.Append(Describe(model));
  return Json::Object({{"object", "list"}, {"data", data}}).Dump();
}

}  // namespace anelm_gateway
