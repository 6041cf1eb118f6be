#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/text/bridge/bridge.h"
#include "daemon/text/utf8.h"

namespace anelmd {

// The decoder of a tokenizer.json, as rules for one token at a time.
struct DecoderRules {
  // What becomes of the spaces at the start of a text.
  enum class Start : uint8_t { kKeep, kDropOneSpace, kDropFirstTokensSpaces };

  std::vector<std::pair<std::string, std::string>> replacements;
  bool byte_level = false;     // each character stands for a byte, as in GPT-2
  bool byte_fallback = false;  // "<0x0A>" is a byte
  bool space_before = false;   // tokens are words
  Start start = Start::kKeep;
};

// As the spellings of most markers are, such as <think> and [INST].
inline bool IsInBrackets(std::string_view spelling) {
  return spelling.size() >= 3 && ((spelling.starts_with('<') && spelling.ends_with('>')) ||
                                  (spelling.starts_with('[') && spelling.ends_with(']')));
}

// The spelling and the bytes of every token. Immutable and thread-safe.
class Vocabulary {
 public:
  struct Entry {
    std::string spelling;
    std::string bytes;  // empty for an id that the tokenizer skips
    bool added = false;
    bool special = false;
  };

  static absl::StatusOr<Vocabulary> Read(const AnelmTokenizer& tokenizer,
                                         const DecoderRules& rules);

  // By id.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

  [[nodiscard]] bool Contains(TokenId token) const {
    return token >= 0 && static_cast<size_t>(token) < entries_.size();
  }

  // Whether `token` adds bytes to a reply.
  [[nodiscard]] bool GivesText(TokenId token) const {
    return Contains(token) && !entries_[token].special && !entries_[token].bytes.empty();
  }

  [[nodiscard]] std::optional<TokenId> Find(std::string_view spelling) const;

  // Decodes a token that it contains. `at_start` is true until a token has given bytes.
  void Append(TokenId token, bool& at_start, Utf8Assembler& assembler, std::string& out) const;

 private:
  std::vector<Entry> entries_;
  DecoderRules::Start start_ = DecoderRules::Start::kKeep;
};

}  // namespace anelmd
