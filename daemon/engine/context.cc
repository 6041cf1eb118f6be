#include "daemon/engine/context.h"

#include <algorithm>

namespace anelmd {

Context::~Context() {
  if (sequence_) backend_->Close(*sequence_);
}

SequenceId Context::sequence() {
  if (!sequence_) sequence_ = backend_->Open();
  return *sequence_;
}

void Context::KeepPrefixOf(std::span<const TokenId> tokens) {
  const auto common = std::ranges::mismatch(tokens_, tokens).in1 - tokens_.begin();
  if (common == std::ssize(tokens_)) return;
  length_ = backend_->Truncate(sequence(), static_cast<int>(common));
  tokens_.resize(length_);
}

void Context::Appended(std::span<const TokenId> tokens, uint64_t step) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  length_ = static_cast<int>(tokens_.size());
  last_step_ = step;
}

}  // namespace anelmd
