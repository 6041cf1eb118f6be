#include "daemon/chat/steering.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace anelmd {
namespace {

bool Allows(const Guide::Mask& mask, TokenId token) {
  return mask.empty() ||
         (token / 32 < std::ssize(mask) && (mask[token / 32] >> (token % 32) & 1) != 0);
}

}  // namespace

bool Steering::HasMask() {
  const absl::MutexLock lock(&mutex_);
  awaited_ = masks_.empty();
  return !awaited_;
}

TokenMask Steering::Mask() const {
  const absl::MutexLock lock(&mutex_);
  return masks_.front();
}

void Steering::Expect(std::span<const TokenId> guesses) {
  const absl::MutexLock lock(&mutex_);
  line_.tokens.resize(line_.accepted);
  line_.tokens.insert(line_.tokens.end(), guesses.begin(), guesses.end());
  masks_.resize(std::min<size_t>(masks_.size(), 1));
}

void Steering::Accept(TokenId token) {
  const absl::MutexLock lock(&mutex_);
  masks_.pop_front();
  if (line_.accepted == line_.tokens.size() || line_.tokens[line_.accepted] != token) {
    line_.tokens.resize(line_.accepted);
    line_.tokens.push_back(token);
    masks_.clear();
  }
  ++line_.accepted;
}

Steering::Work Steering::TakeWork() {
  const absl::MutexLock lock(&mutex_);
  Work work = line_;
  line_.tokens.erase(line_.tokens.begin(), line_.tokens.begin() + line_.accepted);
  line_.accepted = 0;
  return work;
}

bool Steering::Offer(std::span<const TokenId> guesses, Guide::Mask mask,
                     const std::function<void()>& wake) {
  {
    const absl::MutexLock lock(&mutex_);
    if (std::ranges::mismatch(guesses, line_.tokens).in1 != guesses.end()) return false;
    if (guesses.size() != line_.accepted + masks_.size()) return true;
    masks_.push_back(std::move(mask));
    if (!std::exchange(awaited_, false)) return true;
  }
  wake();
  return true;
}

absl::Status Steering::Advance(Guide& guide, const std::function<void()>& wake) {
  const Work work = TakeWork();
  for (const TokenId token : std::span(work.tokens).first(work.accepted)) {
    RETURN_IF_ERROR(guide.Take(token));
  }
  absl::StatusOr<Guide::Mask> mask = guide.Next();
  RETURN_IF_ERROR(mask.status());
  Offer({}, *mask, wake);

  const auto guesses = std::span(work.tokens).subspan(work.accepted);
  std::optional<Guide> ahead;
  // A failure here is one only if the guess is chosen, and then it comes again.
  for (size_t i = 0; i < guesses.size() && Allows(*mask, guesses[i]); ++i) {
    if (!ahead) ahead.emplace(guide);
    if (!ahead->Take(guesses[i]).ok()) break;
    mask = ahead->Next();
    if (!mask.ok() || !Offer(guesses.first(i + 1), *mask, wake)) break;
  }
  return absl::OkStatus();
}

}  // namespace anelmd
