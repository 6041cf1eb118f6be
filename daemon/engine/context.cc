#include "daemon/engine/context.h"

#include <algorithm>

namespace anelmd {

int Context::CommonPrefix(std::span<const TokenId> tokens) const {
  return static_cast<int>(std::ranges::mismatch(tokens_, tokens).in1 - tokens_.begin());
}

void Context::KeepPrefixOf(std::span<const TokenId> tokens) {
  const int common = CommonPrefix(tokens);
  const auto backend = backend_.lock();
  if (common == 0 || backend == nullptr) {
    Clear();
  } else if (common < std::ssize(tokens_)) {
    length_ = backend->Truncate(sequence(), common);
    tokens_.resize(length_);
  }
}

void Context::Clear() {
  if (const auto backend = backend_.lock(); backend && sequence_) backend->Close(*sequence_);
  sequence_.reset();
  tokens_ = std::vector<TokenId>();
  length_ = 0;
  payers_.clear();
}

void Context::ChargeTo(std::span<const Quota> quotas) {
  quotas_.assign(quotas.begin(), quotas.end());
  if (const auto backend = backend_.lock(); backend && sequence_) {
    backend->ChargeTo(*sequence_, quotas_);
  }
}

bool Context::IsChargedTo(const std::string& key) const {
  return key.empty() || std::ranges::count(quotas_, key, &Quota::key) > 0;
}

bool Context::MayHoldMemoryOf(const std::string& key) const {
  return key.empty() || payers_.contains(key);
}

SequenceId Context::sequence() {
  if (!sequence_) {
    const auto backend = backend_.lock();
    sequence_ = backend->Open();
    backend->ChargeTo(*sequence_, quotas_);
  }
  return *sequence_;
}

void Context::Appended(std::span<const TokenId> tokens) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  length_ = static_cast<int>(tokens_.size());
  for (const Quota& quota : quotas_) payers_.insert(quota.key);
}

bool Context::MayShareWith(const Context& other) const {
  return !backend_.owner_before(other.backend_) && !other.backend_.owner_before(backend_) &&
         scope_ == other.scope_;
}

void Context::Adopt(Context& donor, int length) {
  ANELM_CHECK(MayShareWith(donor));
  if (length <= length_) return;
  const auto backend = backend_.lock();
  const absl::StatusOr<ForkedSequence> fork = backend->Fork(donor.sequence(), length);
  // What it cannot share, it computes.
  if (!fork.ok()) return;
  if (fork->length <= length_) {
    backend->Close(fork->sequence);
    return;
  }
  Clear();
  sequence_ = fork->sequence;
  backend->ChargeTo(*sequence_, quotas_);
  tokens_.assign(donor.tokens_.begin(), donor.tokens_.begin() + fork->length);
  length_ = fork->length;
  payers_ = donor.payers_;
}

}  // namespace anelmd
