#include "daemon/engine/prompt_lookup.h"

#include <algorithm>
#include <utility>

namespace anelmd {
namespace {

constexpr int kLongMatch = 16;
constexpr int kMostPlacesTried = 16;

size_t KindOf(int matched) {
  constexpr std::array<int, 4> kFirstLengths = {3, 4, 8, kLongMatch};
  return std::ranges::upper_bound(kFirstLengths, matched) - kFirstLengths.begin();
}

}  // namespace

PromptLookup::PromptLookup(std::span<const TokenId> prompt) {
  latest_.reserve(prompt.size());
  for (const TokenId token : prompt) Index(token);
  Search();
}

void PromptLookup::Append(TokenId token) {
  if (matched_ > 0) {
    const bool right = text_[source_++] == token;
    chances_[KindOf(matched_)].Record(right);
    matched_ = right ? matched_ + 1 : 0;
  }
  Index(token);
  if (matched_ < kLongMatch) Search();
}

void PromptLookup::Index(TokenId token) {
  int earlier = 0;
  if (!text_.empty()) {
    const uint64_t pair = static_cast<uint64_t>(text_.back()) << 32 | static_cast<uint32_t>(token);
    earlier = std::exchange(latest_[pair], static_cast<int>(text_.size()) + 1);
  }
  text_.push_back(token);
  earlier_.push_back(earlier);
}

void PromptLookup::Search() {
  int place = earlier_.back();
  for (int tried = 0; place > 0 && tried < kMostPlacesTried; ++tried, place = earlier_[place]) {
    const int most = std::min(place, kLongMatch);
    int length = 0;
    while (length < most && text_[place - 1 - length] == text_.rbegin()[length]) ++length;
    if (length <= matched_) continue;
    matched_ = length;
    source_ = place;
  }
}

std::vector<TokenId> PromptLookup::Guess(GuessTerms terms) const {
  if (matched_ == 0) return {};
  std::vector<TokenId> guesses(
      WorthGuessing(terms, [&](int i) { return chances_[KindOf(matched_ + i)].value(); }));
  // A source that runs into the guesses repeats.
  const size_t period = text_.size() - source_;
  for (size_t i = 0; i < guesses.size(); ++i) guesses[i] = text_[source_ + i % period];
  return guesses;
}

}  // namespace anelmd
