#include "daemon/text/tokenizer_recipe.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "daemon/base/files.h"

namespace anelmd {
namespace {

using Json = nlohmann::json;

constexpr int kMaxDepth = 32;
constexpr const char* kMetaspace = "\xE2\x96\x81";
constexpr const char* kQwen2Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

enum class TokenizerClass : uint8_t { kAsSaved, kLlama, kQwen2, kGpt2 };

// Null where `json` is no object or lacks the key.
const Json& At(const Json& json, const char* key) {
  static const Json kNull;
  const auto found = json.find(key);
  return found == json.end() ? kNull : *found;
}

std::string_view TextOf(const Json& json) {
  return json.is_string() ? std::string_view(json.get_ref<const std::string&>()) : "";
}

bool IsType(const Json& stage, std::string_view type) { return TextOf(At(stage, "type")) == type; }

bool FlagOr(const Json& json, bool fallback) {
  return json.is_boolean() ? json.get<bool>() : fallback;
}

// Leaves out the vocabulary and merges, which only the bridge reads.
absl::StatusOr<Json> Parse(std::string_view text, std::string_view name) {
  bool too_deep = false;
  const auto keep = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    too_deep = too_deep || depth > kMaxDepth;
    const bool bulk = depth == 2 && event == Json::parse_event_t::key &&
                      (TextOf(parsed) == "vocab" || TextOf(parsed) == "merges");
    return !too_deep && !bulk;
  };
  Json json = Json::parse(WithoutByteOrderMark(text), keep, /*allow_exceptions=*/false);
  if (too_deep || !json.is_object()) {
    return Error(Reason::kModelCorrupt, "{} is not a valid JSON object; get the model again", name);
  }
  return json;
}

// The stages in order, with each Sequence opened. `list` is the key of a Sequence's items.
void Flatten(const Json& stage, const char* list, Json& stages) {
  if (IsType(stage, "Sequence") && At(stage, list).is_array()) {
    for (const Json& inner : At(stage, list)) Flatten(inner, list, stages);
  } else if (!stage.is_null()) {
    stages.push_back(stage);
  }
}

Json Stages(const Json& stage, const char* list) {
  Json stages = Json::array();
  Flatten(stage, list, stages);
  return stages;
}

Json Sequence(const char* list, const Json& stages) {
  if (stages.empty()) return nullptr;
  return {{"type", "Sequence"}, {list, stages}};
}

// As AutoTokenizer chooses.
TokenizerClass ChooseClass(const Json& file, const Json& config, std::string_view architecture) {
  if (!IsType(At(file, "model"), "BPE") || architecture == "mistral") {
    return TokenizerClass::kAsSaved;
  }
  std::string_view name = TextOf(At(config, "tokenizer_class"));
  // What daemon/model writes for a GGUF file already has the stages of its class.
  if (name == "GGUF") return TokenizerClass::kAsSaved;
  if (name.ends_with("Fast")) name.remove_suffix(4);
  if (architecture == "qwen2" || name == "Qwen2Tokenizer" ||
      (architecture == "qwen3" && name.empty())) {
    return TokenizerClass::kQwen2;
  }
  if (name == "GPT2Tokenizer") return TokenizerClass::kGpt2;
  if (name != "LlamaTokenizer") return TokenizerClass::kAsSaved;
  // Many models with a Llama 3 vocabulary name the class of Llama 2.
  for (const Json& stages : {Stages(At(file, "pre_tokenizer"), "pretokenizers"),
                             Stages(At(file, "decoder"), "decoders")}) {
    for (const Json& stage : stages) {
      if (IsType(stage, "ByteLevel")) return TokenizerClass::kAsSaved;
    }
  }
  return TokenizerClass::kLlama;
}

Json ByteLevel(bool add_prefix_space, bool use_regex) {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", add_prefix_space},
          {"trim_offsets", true},
          {"use_regex", use_regex}};
}

// Replaces the stages of `file` with those of the class. Returns the changes to its model.
Json ApplyClass(TokenizerClass type, const Json& config, Json& file) {
  // Dropout is for training, and would make ids random.
  if (type == TokenizerClass::kAsSaved) {
    return IsType(At(file, "model"), "BPE") ? Json{{"dropout", nullptr}} : Json::object();
  }
  const bool llama = type == TokenizerClass::kLlama;
  const bool prefix = FlagOr(At(config, "add_prefix_space"), llama);
  file["normalizer"] = nullptr;
  file["decoder"] = ByteLevel(false, false);
  if (llama) {
    const char* scheme = FlagOr(At(config, "legacy"), false) ? "always" : "first";
    file["pre_tokenizer"] = {{"type", "Metaspace"},
                             {"replacement", kMetaspace},
                             {"prepend_scheme", prefix ? scheme : "never"},
                             {"split", false}};
    Json decoders = Json::array();
    decoders.push_back(
        {{"type", "Replace"}, {"pattern", {{"String", kMetaspace}}}, {"content", " "}});
    decoders.push_back({{"type", "ByteFallback"}});
    decoders.push_back({{"type", "Fuse"}});
    if (prefix)
      decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
    file["decoder"] = Sequence("decoders", decoders);
  } else if (type == TokenizerClass::kQwen2) {
    file["normalizer"] = {{"type", "NFC"}};
    const Json words = {{"type", "Split"},
                        {"pattern", {{"Regex", kQwen2Words}}},
                        {"behavior", "Isolated"},
                        {"invert", false}};
    file["pre_tokenizer"] =
        Sequence("pretokenizers", Json::array({words, ByteLevel(prefix, false)}));
  } else {
    file["pre_tokenizer"] = ByteLevel(prefix, true);
  }
  return {{"dropout", nullptr},
          {"unk_token", nullptr},
          {"continuing_subword_prefix", nullptr},
          {"end_of_word_suffix", nullptr},
          {"fuse_unk", llama},
          {"byte_fallback", llama},
          {"ignore_merges", false}};
}

// `saved` is a spelling, or an object with one.
Json AddedToken(const Json& saved, bool force_special) {
  const bool special = force_special || FlagOr(At(saved, "special"), false);
  return {{"content", TextOf(saved.is_object() ? At(saved, "content") : saved)},
          {"single_word", FlagOr(At(saved, "single_word"), false)},
          {"lstrip", FlagOr(At(saved, "lstrip"), false)},
          {"rstrip", FlagOr(At(saved, "rstrip"), false)},
          {"normalized", FlagOr(At(saved, "normalized"), !special)},
          {"special", special}};
}

// In the order that gives them their ids. A repeated spelling keeps its id and takes new flags.
Json AddedTokens(TokenizerClass type, const Json& file, const Json& config,
                 const std::map<std::string, std::string>& named) {
  Json tokens = Json::array();
  std::map<int64_t, const Json*> by_id;
  for (const Json& token : At(file, "added_tokens")) {
    if (type == TokenizerClass::kAsSaved || !At(token, "id").is_number_integer()) {
      tokens.push_back(AddedToken(token, false));
    } else {
      by_id[At(token, "id").get<int64_t>()] = &token;
    }
  }
  for (const auto& item : At(config, "added_tokens_decoder").items()) {
    const std::string& key = item.key();
    int64_t id = 0;
    if (std::from_chars(key.data(), key.data() + key.size(), id).ec == std::errc()) {
      by_id[id] = &item.value();
    }
  }
  for (const auto& [id, token] : by_id) {
    const auto is_named = [content = TextOf(At(*token, "content"))](const auto& entry) {
      return entry.second == content;
    };
    tokens.push_back(AddedToken(*token, std::any_of(named.begin(), named.end(), is_named)));
  }

  std::set<std::string> known;
  for (const Json& token : tokens) known.emplace(TextOf(At(token, "content")));
  const auto add_special = [&](const Json& saved) {
    Json token = AddedToken(saved, true);
    const bool is_new = known.emplace(TextOf(At(token, "content"))).second;
    if (type == TokenizerClass::kQwen2) {
      tokens.push_back(AddedToken(At(token, "content"), true));
    } else if (is_new) {
      tokens.push_back(std::move(token));
    }
  };
  for (const char* name : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token",
                           "cls_token", "mask_token"}) {
    const auto found = named.find(name);
    if (found == named.end()) continue;
    const Json& saved = At(config, name);
    add_special(TextOf(At(saved, "content")) == found->second ? saved : Json(found->second));
  }
  const Json& extra = At(config, "extra_special_tokens");
  for (const Json& token : extra.empty() ? At(config, "additional_special_tokens") : extra) {
    add_special(token);
  }
  return tokens;
}

// The same stages, but with none that puts a space first. Null if there is no such stage.
Json ContinuationOf(const Json& file) {
  bool differs = false;
  Json normalizers = Json::array();
  for (const Json& stage : Stages(At(file, "normalizer"), "normalizers")) {
    if (IsType(stage, "Prepend")) {
      differs = true;
    } else {
      normalizers.push_back(stage);
    }
  }
  Json pre_tokenizers = Stages(At(file, "pre_tokenizer"), "pretokenizers");
  for (Json& stage : pre_tokenizers) {
    if (IsType(stage, "Metaspace")) {
      stage.erase("add_prefix_space");
      stage["prepend_scheme"] = "never";
      differs = true;
    } else if (IsType(stage, "ByteLevel") && FlagOr(At(stage, "add_prefix_space"), false)) {
      stage["add_prefix_space"] = false;
      differs = true;
    }
  }
  if (!differs) return nullptr;
  return {{"normalizer", Sequence("normalizers", normalizers)},
          {"pre_tokenizer", Sequence("pretokenizers", pre_tokenizers)}};
}

absl::StatusOr<DecoderRules> ReadDecoder(const Json& decoder) {
  using Start = DecoderRules::Start;
  if (decoder.is_null()) return DecoderRules{.space_before = true, .start = Start::kDropOneSpace};
  DecoderRules rules;
  bool fused = false;
  for (const Json& stage : Stages(decoder, "decoders")) {
    const std::string_view from = TextOf(
        IsType(stage, "Replace") ? At(At(stage, "pattern"), "String") : At(stage, "replacement"));
    // Each replacement passes over the whole vocabulary, and may not lengthen it.
    const bool replaces = !from.empty() && from.size() >= TextOf(At(stage, "content")).size() &&
                          rules.replacements.size() < 8;
    if (IsType(stage, "ByteLevel")) {
      rules.byte_level = fused = true;
    } else if (IsType(stage, "ByteFallback")) {
      rules.byte_fallback = true;
    } else if (IsType(stage, "Fuse")) {
      fused = true;
    } else if (IsType(stage, "Replace") && replaces) {
      rules.replacements.emplace_back(from, TextOf(At(stage, "content")));
    } else if (IsType(stage, "Metaspace") && replaces) {
      rules.replacements.emplace_back(from, " ");
      if (TextOf(At(stage, "prepend_scheme")) != "never" &&
          FlagOr(At(stage, "add_prefix_space"), true)) {
        rules.start = Start::kDropFirstTokensSpaces;
      }
    } else if (IsType(stage, "Strip") && fused && TextOf(At(stage, "content")) == " " &&
               At(stage, "stop") == 0 && (At(stage, "start") == 0 || At(stage, "start") == 1)) {
      if (At(stage, "start") == 1) rules.start = Start::kDropOneSpace;
    } else {
      return Error(Reason::kModelUnsupported,
                   "tokenizer.json has a decoder step '{:.40}' that cannot be streamed; use a "
                   "model with a byte-level or SentencePiece tokenizer",
                   TextOf(At(stage, "type")));
    }
  }
  return rules;
}

// What it puts `after` a text, or else before.
std::vector<TokenId> FramingTokens(const Json& post_processor, bool after) {
  std::vector<TokenId> tokens;
  for (const Json& stage : Stages(post_processor, "processors")) {
    bool past_text = false;
    for (const Json& piece : At(stage, "single")) {
      past_text = past_text || !piece.contains("SpecialToken");
      if (past_text != after || !piece.contains("SpecialToken")) continue;
      const std::string name(TextOf(At(At(piece, "SpecialToken"), "id")));
      for (const Json& id : At(At(At(stage, "special_tokens"), name.c_str()), "ids")) {
        const bool fits = id.is_number_unsigned() && id.get<uint64_t>() <= INT32_MAX;
        tokens.push_back(fits ? id.get<TokenId>() : -1);
      }
    }
  }
  return tokens;
}

}  // namespace

absl::StatusOr<TokenizerRecipe> MakeTokenizerRecipe(const TokenizerData& data,
                                                    std::string_view architecture) {
  ASSIGN_OR_RETURN(Json file, Parse(data.tokenizer_json, "tokenizer.json"));
  Json config;
  if (!data.tokenizer_config_json.empty()) {
    ASSIGN_OR_RETURN(config, Parse(data.tokenizer_config_json, "tokenizer_config.json"));
  }
  const TokenizerClass type = ChooseClass(file, config, architecture);
  Json recipe;
  recipe["model"] = ApplyClass(type, config, file);
  recipe["added_tokens"] = AddedTokens(type, file, config, data.special_tokens);
  recipe["start"] = {{"normalizer", At(file, "normalizer")},
                     {"pre_tokenizer", At(file, "pre_tokenizer")}};
  if (Json stages = ContinuationOf(file); !stages.is_null()) {
    recipe["continuation"] = std::move(stages);
  }
  ASSIGN_OR_RETURN(DecoderRules decoder, ReadDecoder(At(file, "decoder")));
  return TokenizerRecipe{.json = recipe.dump(-1, ' ', false, Json::error_handler_t::replace),
                         .decoder = std::move(decoder),
                         .start_tokens = FramingTokens(At(file, "post_processor"), false),
                         .closing_tokens = FramingTokens(At(file, "post_processor"), true)};
}

}  // namespace anelmd
