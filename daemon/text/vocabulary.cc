#include "daemon/text/vocabulary.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "daemon/text/bridge_util.h"

namespace anelmd {
namespace {

constexpr uint32_t kMaxTokens = 1 << 21;

// GPT-2 writes a visible Latin-1 byte as itself, and the other 68, in order, from U+0100.
constexpr auto kByteOfCharacter = [] {
  std::array<int16_t, 256 + 68> table{};
  size_t next = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    table[byte] = visible ? byte : int16_t{-1};
    if (!visible) table[next++] = byte;
  }
  return table;
}();

std::optional<std::string> FromByteLevel(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const char32_t character = TakeCharacter(text);
    if (character >= kByteOfCharacter.size() || kByteOfCharacter[character] < 0) return {};
    bytes += static_cast<char>(kByteOfCharacter[character]);
  }
  return bytes;
}

std::optional<char> FromByteFallback(std::string_view text) {
  if (text.size() != 6 || !text.starts_with("<0x") || !text.ends_with('>')) return {};
  uint8_t byte = 0;
  if (std::from_chars(&text[3], &text[5], byte, 16).ptr != &text[5]) return {};
  return static_cast<char>(byte);
}

std::string Replace(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return replaced.append(text);
}

std::string BytesOf(const AnelmToken& token, const DecoderRules& rules) {
  std::string text(FromBridge(token.special ? token.spelling : token.normalized));
  for (const auto& [from, to] : rules.replacements) text = Replace(text, from, to);
  if (rules.byte_level) {
    // An added token is usually plain text, and an "é" in it is then no byte.
    std::optional<std::string> bytes = FromByteLevel(text);
    if (bytes && (!token.added || IsValidUtf8(*bytes))) return *std::move(bytes);
  }
  if (rules.byte_fallback) {
    if (const std::optional<char> byte = FromByteFallback(text)) return {*byte};
  }
  return rules.space_before ? " " + text : text;
}

}  // namespace

absl::StatusOr<Vocabulary> Vocabulary::Read(const AnelmTokenizer& tokenizer,
                                            const DecoderRules& rules) {
  struct Reading {
    const DecoderRules* rules;
    std::vector<Entry> entries;
    uint32_t largest_id = 0;
  } reading{.rules = &rules};
  const auto visit = [](void* context, const AnelmToken* token) noexcept {
    auto& [decoder, entries, largest_id] = *static_cast<Reading*>(context);
    largest_id = std::max(largest_id, token->id);
    if (token->id >= kMaxTokens) return;
    if (token->id >= entries.size()) entries.resize(token->id + 1);
    entries[token->id] = {.spelling = std::string(FromBridge(token->spelling)),
                          .bytes = BytesOf(*token, *decoder),
                          .added = token->added,
                          .special = token->special};
  };
  if (!anelm_tokenizer_visit(&tokenizer, &reading, visit) || reading.entries.empty()) {
    return Error(Reason::kModelCorrupt, "tokenizer.json has no tokens; get the model again");
  }
  if (reading.largest_id >= kMaxTokens) {
    return Error(
        Reason::kModelUnsupported,
        "tokenizer.json has a token with id {}, and ids must be below {}; use another model",
        reading.largest_id, kMaxTokens);
  }
  Vocabulary vocabulary;
  vocabulary.entries_ = std::move(reading.entries);
  vocabulary.entries_.shrink_to_fit();
  vocabulary.start_ = rules.start;
  return vocabulary;
}

std::optional<TokenId> Vocabulary::Find(std::string_view spelling) const {
  if (spelling.empty()) return {};
  // Callers look for a few markers, and those mostly come last.
  for (auto id = static_cast<TokenId>(entries_.size()) - 1; id >= 0; --id) {
    if (entries_[id].spelling == spelling) return id;
  }
  return {};
}

void Vocabulary::Append(TokenId token, bool& at_start, Utf8Assembler& assembler,
                        std::string& out) const {
  const std::string_view bytes = entries_[token].bytes;
  if (bytes.empty()) return;
  const bool first = std::exchange(at_start, false);
  if (first && start_ == DecoderRules::Start::kDropOneSpace && bytes.starts_with(' ')) {
    assembler.Push(bytes.substr(1), out);
  } else if (first && start_ == DecoderRules::Start::kDropFirstTokensSpaces) {
    assembler.Push(Replace(bytes, " ", ""), out);
  } else {
    assembler.Push(bytes, out);
  }
}

}  // namespace anelmd
