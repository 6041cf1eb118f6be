// Writes the tokenizer.json that a GGUF file's metadata was made from.
#include <algorithm>
#include <set>
#include <tuple>
#include <unordered_map>

#include "daemon/base/units.h"
#include "daemon/model/folder.h"
#include "daemon/model/gguf_file.h"
#include "daemon/model/gguf_word_rules.h"

namespace anelmd {
namespace {

constexpr size_t kMaxTemplateBytes = kMiB;
// Finding SentencePiece's merges takes a time that grows with the square of a token's length.
constexpr size_t kMaxPieceBytes = 256;
constexpr size_t kMaxMerges = 1 << 21;
// Real tokenizers have under 4 MiB. Escaping may make it six times as much.
constexpr int64_t kMaxMergeBytes = 16 * kMiB;

constexpr std::string_view kMergesKey = "tokenizer.ggml.merges";

// A file has one end token, where a model may have several.
constexpr std::string_view kEndSpellings[] = {"<|im_end|>",      "<|endoftext|>", "<|end_of_text|>",
                                              "<|eot_id|>",      "<|eom_id|>",    "<|end|>",
                                              "<|end_of_turn|>", "<|EOT|>",       "</s>"};

enum class TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

struct Token {
  std::string_view spelling;
  TokenType type = TokenType::kNormal;
  double score = 0;

  [[nodiscard]] bool special() const {
    return type == TokenType::kControl || type == TokenType::kUnknown;
  }
};

using Merge = std::pair<std::string_view, std::string_view>;

// Each is the JSON text of that member of tokenizer.json.
struct Stages {
  std::string normalizer = "null";
  std::string pre_tokenizer;
  std::string decoder;
  std::string model_options;
  bool starts_with_bos = false;
  std::vector<Merge> merges;
};

// Text that is not UTF-8 is left for the reader of the JSON to refuse.
std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (static_cast<unsigned char>(letter) < ' ') {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(letter));
      continue;
    }
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  quoted += '"';
  return quoted;
}

void AddItem(std::string& list, std::string_view item) {
  if (!list.empty()) list += ',';
  list += item;
}

bool IsEndSpelling(std::string_view spelling) {
  return std::ranges::count(kEndSpellings, spelling) > 0;
}

// As in "[PAD151665]".
bool IsPadding(std::string_view spelling) {
  constexpr std::string_view kStart = "[PAD";
  return spelling.starts_with(kStart) && spelling.ends_with(']') &&
         spelling.size() > kStart.size() + 1 &&
         spelling.find_first_not_of("0123456789", kStart.size()) == spelling.size() - 1;
}

absl::StatusOr<std::vector<Token>> ReadTokens(const GgufFile& file, int vocab_size) {
  const auto* spellings = file.header().Find<TextList>("tokenizer.ggml.tokens");
  const auto* types = file.header().Find<std::vector<double>>("tokenizer.ggml.token_type");
  const auto* scores = file.header().Find<std::vector<double>>("tokenizer.ggml.scores");
  const size_t count = spellings == nullptr ? 0 : spellings->size();
  if (count == 0 || std::cmp_greater(count, vocab_size) ||
      (types != nullptr && types->size() < count) ||
      (scores != nullptr && scores->size() < count)) {
    return Damaged(file.name(), fmt::format("has {} tokens, which does not fit their types, their "
                                            "scores or its {} embeddings",
                                            count, vocab_size));
  }
  std::vector<Token> tokens(count);
  for (size_t id = 0; id < count; ++id) {
    tokens[id].spelling = (*spellings)[id];
    if (types != nullptr && (*types)[id] >= 1 && (*types)[id] <= 6) {
      tokens[id].type = static_cast<TokenType>(static_cast<int>((*types)[id]));
    }
    // Some fine-tunes add their end of turn as an ordinary word.
    if (tokens[id].type == TokenType::kUserDefined && IsEndSpelling(tokens[id].spelling)) {
      tokens[id].type = TokenType::kControl;
    }
    // The comparison is false for NaN, which would break sorting.
    if (scores != nullptr && (*scores)[id] > -1e300) tokens[id].score = (*scores)[id];
  }
  // Converters invent tokens for the embedding's spare rows, and a reply must never draw those.
  while (tokens.size() > 1 && IsPadding(tokens.back().spelling)) tokens.pop_back();
  return tokens;
}

std::optional<TokenId> NamedToken(const GgufFile& file, std::string_view name,
                                  std::span<const Token> tokens) {
  const double id = file.Number(fmt::format("tokenizer.ggml.{}_token_id", name)).value_or(-1);
  if (id < 0 || id >= static_cast<double>(tokens.size())) return std::nullopt;
  return static_cast<TokenId>(id);
}

// Early files do not name their rule, but for these two families there is no doubt.
std::string_view WordRuleName(const GgufFile& file, std::span<const Token> tokens) {
  const std::string_view name = file.Text("tokenizer.ggml.pre");
  if (!name.empty() && name != "default") return name;
  if (file.Text("general.architecture").starts_with("qwen")) return "qwen2";
  constexpr size_t kLlama3Start = 128000;
  const bool llama3 =
      tokens.size() > kLlama3Start && tokens[kLlama3Start].spelling == "<|begin_of_text|>";
  return llama3 ? "llama-bpe" : "";
}

absl::StatusOr<std::vector<Merge>> ListedMerges(const GgufFile& file) {
  const auto* listed = file.header().Find<TextList>(kMergesKey);
  if (listed == nullptr) return Damaged(file.name(), "lacks its tokenizer's merges");
  if (listed->size() > kMaxMerges) {
    return Damaged(file.name(), fmt::format("has over {} merges of tokens", kMaxMerges));
  }
  std::vector<Merge> merges;
  merges.reserve(listed->size());
  for (size_t i = 0; i < listed->size(); ++i) {
    const std::string_view merge = (*listed)[i];
    const size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) {
      return Damaged(file.name(),
                     fmt::format("has the merge {}, which is not two tokens", QuoteName(merge)));
    }
    merges.emplace_back(merge.substr(0, space), merge.substr(space + 1));
  }
  return merges;
}

absl::StatusOr<Stages> ByteLevelStages(const GgufFile& file, std::span<const Token> tokens) {
  const std::string_view name = WordRuleName(file, tokens);
  const std::optional<WordRules> rules = FindWordRules(name);
  if (name.empty()) {
    return Error(Reason::kModelUnsupported,
                 "{} does not say how its tokenizer splits words (tokenizer.ggml.pre), and a guess "
                 "would spoil replies unseen; get a file that was converted after April 2024",
                 file.name());
  }
  if (!rules) {
    return Error(Reason::kModelUnsupported,
                 "{} splits words by the rule {} (tokenizer.ggml.pre), which anelm lacks; use the "
                 "safetensors model that it was made from",
                 file.name(), QuoteName(name));
  }
  Stages stages{.normalizer = rules->normalizer,
                .pre_tokenizer = rules->pre_tokenizer,
                .decoder = R"({"type": "ByteLevel"})",
                .model_options = fmt::format(R"("ignore_merges": {})", rules->ignore_merges),
                .starts_with_bos = rules->starts_with_bos};
  ASSIGN_OR_RETURN(stages.merges, ListedMerges(file));
  return stages;
}

bool IsSpaces(std::string_view spelling) {
  constexpr std::string_view kSpace = "\xE2\x96\x81";
  while (spelling.starts_with(kSpace)) spelling.remove_prefix(kSpace.size());
  return spelling.empty();
}

// SentencePiece joins whichever neighbours make the token with the best score. As merges, that is
// every way to cut each token into two others, best first.
absl::StatusOr<std::vector<Merge>> MergesFromScores(const GgufFile& file,
                                                    std::span<const Token> tokens) {
  std::unordered_map<std::string_view, size_t> ids;
  std::set<double> scores;
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].type != TokenType::kNormal) continue;
    ids[tokens[id].spelling] = id;
    if (scores.size() < 2) scores.insert(tokens[id].score);
  }
  // A file made from tokenizer.json has no scores. It may list the merges, and has its tokens in
  // their order, but for the runs of spaces, which merge last.
  if (scores.size() < 2 && file.header().Find<TextList>(kMergesKey) != nullptr)
    return ListedMerges(file);
  const auto score_of = [&](size_t id) {
    if (scores.size() > 1) return tokens[id].score;
    return -static_cast<double>(IsSpaces(tokens[id].spelling) ? tokens.size() : id);
  };
  // Among equals, longer parts first is nearest to SentencePiece's leftmost first.
  using Rank = std::tuple<double, size_t, size_t, size_t>;
  std::vector<std::pair<Rank, size_t>> ranked;
  for (const auto& [spelling, id] : ids) {
    const double score = score_of(id);
    for (size_t cut = 1; cut < spelling.size() && spelling.size() <= kMaxPieceBytes; ++cut) {
      if (ids.contains(spelling.substr(0, cut)) && ids.contains(spelling.substr(cut))) {
        ranked.emplace_back(Rank{score, cut, spelling.size() - cut, tokens.size() - id}, id);
      }
    }
    if (ranked.size() > kMaxMerges) {
      return Damaged(file.name(), fmt::format("implies over {} merges of tokens", kMaxMerges));
    }
  }
  std::ranges::sort(ranked, std::greater());
  std::vector<Merge> merges;
  merges.reserve(ranked.size());
  for (const auto& [rank, id] : ranked) {
    const size_t cut = std::get<1>(rank);
    merges.emplace_back(tokens[id].spelling.substr(0, cut), tokens[id].spelling.substr(cut));
  }
  return merges;
}

absl::StatusOr<Stages> SentencePieceStages(const GgufFile& file, std::span<const Token> tokens) {
  const bool prefix = file.Number("tokenizer.ggml.add_space_prefix") != 0;
  const auto unknown = std::ranges::find(tokens, TokenType::kUnknown, &Token::type);
  Stages stages{
      .pre_tokenizer = fmt::format(
          R"({{"type": "Metaspace", "replacement": "\u2581", "split": false, "prepend_scheme": "{}"}})",
          prefix ? "first" : "never"),
      .decoder = fmt::format(R"({{"type": "Sequence", "decoders": [
          {{"type": "Replace", "pattern": {{"String": "\u2581"}}, "content": " "}},
          {{"type": "ByteFallback"}}, {{"type": "Fuse"}},
          {{"type": "Strip", "content": " ", "start": {}, "stop": 0}}]}})",
                             prefix ? 1 : 0),
      .model_options = fmt::format(R"("byte_fallback": true, "fuse_unk": true, "unk_token": {})",
                                   unknown == tokens.end() ? "null" : Quoted(unknown->spelling)),
      .starts_with_bos = true};
  ASSIGN_OR_RETURN(stages.merges, MergesFromScores(file, tokens));
  return stages;
}

absl::StatusOr<Stages> ReadStages(const GgufFile& file, std::span<const Token> tokens) {
  const std::string_view kind = file.Text("tokenizer.ggml.model");
  if (kind == "gpt2") return ByteLevelStages(file, tokens);
  if (kind == "llama") return SentencePieceStages(file, tokens);
  return Error(Reason::kModelUnsupported,
               "{} has a tokenizer of the kind {}, and anelm reads only \"gpt2\" and \"llama\"; "
               "use the safetensors model that it was made from",
               file.name(), QuoteName(kind));
}

// What goes before and after a whole text.
std::string PostProcessor(std::optional<TokenId> start, std::optional<TokenId> end) {
  std::string pieces, ids;
  const auto add = [&](std::string_view name, std::optional<TokenId> token) {
    if (!token) return;
    AddItem(pieces, fmt::format(R"({{"SpecialToken": {{"id": "{}"}}}})", name));
    AddItem(ids, fmt::format(R"("{}": {{"ids": [{}]}})", name, *token));
  };
  add("bos", start);
  AddItem(pieces, R"({"Sequence": {"id": "A"}})");
  add("eos", end);
  return fmt::format(
      R"({{"type": "TemplateProcessing", "single": [{}], "special_tokens": {{{}}}}})", pieces, ids);
}

std::string TokenizerJson(std::span<const Token> tokens, const Stages& stages,
                          const std::string& post_processor) {
  std::string vocabulary, added, merges;
  for (size_t id = 0; id < tokens.size(); ++id) {
    const Token& token = tokens[id];
    AddItem(vocabulary, Quoted(token.spelling) + ':' + std::to_string(id));
    if (!token.special() && token.type != TokenType::kUserDefined) continue;
    AddItem(added, fmt::format(R"({{"id":{},"content":{},"normalized":false,"special":{}}})", id,
                               Quoted(token.spelling), token.special()));
  }
  for (const auto& [left, right] : stages.merges) {
    AddItem(merges, '[' + Quoted(left) + ',' + Quoted(right) + ']');
  }
  return fmt::format(R"({{"added_tokens": [{}], "normalizer": {}, "pre_tokenizer": {},
      "post_processor": {}, "decoder": {},
      "model": {{"type": "BPE", {}, "vocab": {{{}}}, "merges": [{}]}}}})",
                     added, stages.normalizer, stages.pre_tokenizer, post_processor, stages.decoder,
                     stages.model_options, vocabulary, merges);
}

absl::Status ReadTemplates(const GgufFile& file, TokenizerData& data) {
  for (const auto& [name, key] : {std::pair{"default", "tokenizer.chat_template"},
                                  {"tool_use", "tokenizer.chat_template.tool_use"}}) {
    const std::string_view source = file.Text(key);
    if (source.size() > kMaxTemplateBytes) {
      return Damaged(file.name(), fmt::format("has a chat template over the limit of {}",
                                              FormatBytes(kMaxTemplateBytes)));
    }
    if (!source.empty()) data.chat_templates[name] = source;
  }
  return absl::OkStatus();
}

std::vector<TokenId> EndTokens(const GgufFile& file, std::span<const Token> tokens) {
  std::set<TokenId> ids;
  for (const std::string_view name : {"eos", "eot", "eom"}) {
    if (const auto id = NamedToken(file, name, tokens)) ids.insert(*id);
  }
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].special() && IsEndSpelling(tokens[id].spelling)) {
      ids.insert(static_cast<TokenId>(id));
    }
  }
  return {ids.begin(), ids.end()};
}

}  // namespace

absl::Status ReadGgufTokenizer(const GgufFile& file, ModelDescription& model) {
  ASSIGN_OR_RETURN(const std::vector<Token> tokens, ReadTokens(file, model.spec.vocab_size));
  ASSIGN_OR_RETURN(const Stages stages, ReadStages(file, tokens));
  int64_t merge_bytes = 0;
  for (const auto& [left, right] : stages.merges)
    merge_bytes += std::ssize(left) + std::ssize(right);
  if (merge_bytes > kMaxMergeBytes) {
    return Damaged(file.name(),
                   fmt::format("has over {} of merges of tokens", FormatBytes(kMaxMergeBytes)));
  }
  const bool starts_with_bos =
      file.Number("tokenizer.ggml.add_bos_token").value_or(stages.starts_with_bos ? 1 : 0) != 0;
  TokenizerData& data = model.tokenizer;
  const bool ends_with_eos = file.Number("tokenizer.ggml.add_eos_token").value_or(0) != 0;
  data.tokenizer_json =
      TokenizerJson(tokens, stages,
                    PostProcessor(starts_with_bos ? NamedToken(file, "bos", tokens) : std::nullopt,
                                  ends_with_eos ? NamedToken(file, "eos", tokens) : std::nullopt));
  data.tokenizer_config_json = R"({"tokenizer_class": "GGUF"})";
  for (const auto& [ours, theirs] : {std::pair{"bos_token", "bos"},
                                     {"eos_token", "eos"},
                                     {"unk_token", "unknown"},
                                     {"pad_token", "padding"}}) {
    // Some converters write 0 for none, and naming that token would cut every word that has it.
    const std::optional<TokenId> id = NamedToken(file, theirs, tokens);
    if (id && (*id != 0 || tokens[0].special())) data.special_tokens[ours] = tokens[*id].spelling;
  }
  model.defaults.end_tokens = EndTokens(file, tokens);
  return ReadTemplates(file, data);
}

}  // namespace anelmd
