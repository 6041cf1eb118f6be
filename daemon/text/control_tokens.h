#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/text/bridge/bridge.h"
#include "daemon/text/template_variables.h"
#include "daemon/text/vocabulary.h"

namespace anelmd {

// What was hidden from a template and from the tokenizer's search for added tokens.
struct Masking {
  std::vector<AnelmMask> masks;
  std::vector<uint32_t> spelled;  // the sorted ids of the control tokens that were spelled

  // `text` is valid UTF-8.
  [[nodiscard]] std::string Undo(std::string_view text) const;
};

// Keeps the spellings of control tokens in a request as text. One character of each is swapped
// for a placeholder that the request does not hold, so none can be forged and no length changes.
// Immutable and thread-safe.
class ControlTokens {
 public:
  // The control tokens are the special ones and the added ones that look like markers: in
  // brackets, or a word with punctuation that one of the templates holds.
  ControlTokens(const Vocabulary& vocabulary, const std::map<std::string, std::string>& templates);

  // Masks the strings that came from the request. A thought that opens a reply keeps its markers,
  // and what the model wrote keeps all but special tokens, which it can only have spelled out.
  absl::StatusOr<Masking> Mask(std::span<VariableNode> nodes) const;

 private:
  class Masker;

  struct TrieNode {
    std::vector<std::pair<char, int>> next;
    int token = -1;  // whose spelling ends here
    bool special = false;
  };

  void Insert(std::string_view spelling, int token, bool special);

  // 0 if there is none.
  [[nodiscard]] int Next(int node, char byte) const;

  std::vector<TrieNode> trie_;
  std::array<bool, 256> starts_{};
  std::vector<char32_t> reserved_;  // characters of the model's own that cannot be placeholders
};

}  // namespace anelmd
