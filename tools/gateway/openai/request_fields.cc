#include "tools/gateway/openai/request_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "tools/gateway/openai/api_error.h"

namespace anelm_gateway {
namespace {

using Kind = Json::Kind;

template <typename Integer>
std::optional<Integer> ParseInteger(std::string_view text, int base = 10) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The six bits that tell the halves of a surrogate pair, if `text` starts with a \u escape.
unsigned SurrogateBits(std::string_view text) {
  if (!text.starts_with("\\u") || text.size() < 6) return 0;
  return ParseInteger<unsigned>(text.substr(2, 4), 16).value_or(0) & 0xFC00U;
}

// JavaScript clients cut long texts in the middle of a pair, and escape the half that is left.
std::string WithoutLoneSurrogates(std::string_view body) {
  constexpr unsigned kHigh = 0xD800;
  constexpr unsigned kLow = 0xDC00;
  std::string text(body);
  for (size_t at = body.find('\\'); at != std::string_view::npos; at = body.find('\\', at + 2)) {
    const unsigned bits = SurrogateBits(body.substr(at));
    if (bits == kHigh && SurrogateBits(body.substr(at + 6)) == kLow) {
      at += 6;
    } else if (bits == kHigh || bits == kLow) {
      text.replace(at + 2, 4, "fffd");
    }
  }
  return text;
}

// The daemon knows each one's range. This only keeps it within a float's.
std::optional<float> ReadFloat(const Field& field) {
  const std::optional<double> number = field.Number();
  if (!number) return std::nullopt;
  return static_cast<float>(std::clamp(*number, -1e30, 1e30));
}

std::optional<uint64_t> ReadSeed(const Field& seed) {
  // To other local servers, -1 means a random one.
  if (!seed.Number() || seed.value.text() == "-1") return std::nullopt;
  // A double would lose the last bits of a long one.
  if (const auto exact = ParseInteger<uint64_t>(seed.value.text())) return exact;
  if (const auto exact = ParseInteger<int64_t>(seed.value.text())) return *exact;
  return *seed.Whole(-(int64_t{1} << 53), int64_t{1} << 53);
}

void ReadLogitBias(const Field& field, anelm::Sampling& sampling) {
  if (field.absent()) return;
  // PHP and Lua write an empty map as [].
  if (!field.value.is(Kind::kArray) || !field.value.items().empty()) field.RequireObject();
  for (size_t i = 0; i < field.value.keys().size(); ++i) {
    const auto token = ParseInteger<anelm::TokenId>(field.value.keys()[i]);
    const Json& bias = field.value.items()[i];
    if (!token || !bias.is(Kind::kNumber)) field.Refuse("an object from token ids to numbers");
    sampling.logit_bias[*token] = *ReadFloat({bias, field.path});
  }
}

anelm::Sampling ReadSampling(const Field& root) {
  const bool has_long_name = !root["repetition_penalty"].absent();
  anelm::Sampling sampling = {.temperature = ReadFloat(root["temperature"]),
                              .top_p = ReadFloat(root["top_p"]),
                              .min_p = ReadFloat(root["min_p"]),
                              .repetition_penalty = ReadFloat(
                                  root[has_long_name ? "repetition_penalty" : "repeat_penalty"]),
                              .presence_penalty = ReadFloat(root["presence_penalty"]),
                              .frequency_penalty = ReadFloat(root["frequency_penalty"]),
                              .seed = ReadSeed(root["seed"])};
  if (const auto top_k = root["top_k"].Whole(-1, INT32_MAX)) {
    sampling.top_k = std::max(static_cast<int32_t>(*top_k), 0);
  }
  ReadLogitBias(root["logit_bias"], sampling);
  return sampling;
}

int32_t ReadTokenLimit(const Field& root, int32_t usual) {
  for (const char* name : {"max_completion_tokens", "max_tokens"}) {
    const double limit = root[name].Number().value_or(0);
    if (limit != std::floor(limit)) root[name].Refuse("a whole number");
    if (limit < 0 || limit > kNoTokenLimit) return kNoTokenLimit;
    if (limit > 0) return static_cast<int32_t>(limit);
  }
  return usual;
}

std::vector<std::string> ReadStops(const Field& stop) {
  std::vector<std::string> stops;
  if (stop.value.is(Kind::kString)) {
    stops.push_back(stop.String());
  } else {
    for (const Field& item : stop.Items()) stops.push_back(item.StringOrEmpty());
  }
  std::erase(stops, "");
  return stops;
}

anelm::Constraint ReadFormat(const Field& format) {
  if (format.absent()) return {};
  format.RequireObject();
  const std::string& type = format.value["type"].text();
  if (type == "text") return {};
  if (type != "json_object" && type != "json_schema") {
    format["type"].Refuse("text, json_object or json_schema");
  }
  // Clients of llama.cpp put the schema beside the type.
  const Field schema =
      format["schema"].absent() ? format["json_schema"]["schema"] : format["schema"];
  if (schema.absent() && type == "json_object") return anelm::JsonObject();
  return anelm::JsonSchema{schema.ObjectText()};
}

anelm::Input ReadText(const Field& field) {
  if (field.value.is(Kind::kString)) return anelm::RawText{field.String()};
  if (!field.value.is(Kind::kArray)) field.Refuse("a string or an array of token ids");
  anelm::Tokens tokens;
  tokens.ids.reserve(field.value.items().size());
  for (const Json& item : field.value.items()) {
    const auto id = ParseInteger<anelm::TokenId>(item.text());
    if (!id || !item.is(Kind::kNumber)) {
      Field{item, fmt::format("{}[{}]", field.path, tokens.ids.size())}.Refuse("a token id");
    }
    tokens.ids.push_back(*id);
  }
  return tokens;
}

}  // namespace

void ReadBody(std::string_view body, const std::function<void(const Field&)>& read) {
  try {
    const Json document = Json::Parse(WithoutLoneSurrogates(body));
    if (!document.is(Kind::kObject)) {
      throw ApiError(400, "invalid_json", "the request's body must be a JSON object");
    }
    read({document, ""});
  } catch (const FieldError& error) {
    throw ApiError(400, "invalid_request", error.what(), error.path());
  } catch (const anelm::Error& error) {
    throw ApiError(400, "invalid_json", fmt::format("cannot read the body: {}", error.what()));
  }
}

void ReadCompletionOptions(const Field& root, int32_t usual_limit, CompletionRequest& request) {
  request.model = root["model"].StringOrEmpty();
  const auto most = static_cast<int64_t>(kMaxChoices / request.prompts.size());
  request.n = static_cast<int>(root["n"].Whole(1, most).value_or(1));
  request.stream = root["stream"].Bool().value_or(false);
  request.include_usage = root["stream_options"]["include_usage"].Bool().value_or(false);
  request.options.sampling = ReadSampling(root);
  request.options.max_tokens = ReadTokenLimit(root, usual_limit);
  request.options.stop = ReadStops(root["stop"]);
  request.options.constraint = ReadFormat(root["response_format"]);
}

std::vector<anelm::Input> ReadTexts(const Field& field, size_t most) {
  const std::vector<Json>& items = field.value.items();
  if (!field.value.is(Kind::kArray)) return {ReadText(field)};
  if (!items.empty() && items.front().is(Kind::kNumber)) return {ReadText(field)};
  if (items.empty() || items.size() > most) {
    throw FieldError(field.path, fmt::format("{} has {} items; send 1 to {} in one request",
                                             field.path, items.size(), most));
  }
  std::vector<anelm::Input> texts;
  texts.reserve(items.size());
  for (const Field& item : field.Items()) texts.push_back(ReadText(item));
  return texts;
}

}  // namespace anelm_gateway
