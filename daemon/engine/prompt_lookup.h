#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "daemon/base/token.h"
#include "daemon/engine/guess_terms.h"

namespace anelmd {

// Guesses that a text goes on as it did the last time that it ended like this. It scores itself on
// every token, whether or not it was asked, so it falls silent where it would be wrong and speaks
// up again at no cost. Each token takes constant time. Not thread-safe.
class PromptLookup {
 public:
  explicit PromptLookup(std::span<const TokenId> prompt);

  void Append(TokenId token);

  [[nodiscard]] std::vector<TokenId> Guess(GuessTerms terms) const;

 private:
  void Index(TokenId token);
  void Search();

  std::vector<TokenId> text_;
  // Places are lengths of the text. For each pair of tokens, the last place that it led up to; and
  // for each place, the one before with the same pair, or 0.
  std::unordered_map<uint64_t, int> latest_;
  std::vector<int> earlier_ = {0};
  // The `matched_` tokens before `source_` are the same as those at the end.
  int source_ = 0;
  int matched_ = 0;
  // By the length of the match.
  std::array<Chance, 5> chances_ = {Chance(0.2), Chance(0.35), Chance(0.55), Chance(0.75),
                                    Chance(0.9)};
};

}  // namespace anelmd
