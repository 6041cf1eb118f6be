#include "daemon/backend/coreml/bundle_backend.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "daemon/backend/step_check.h"
#include "daemon/base/units.h"

namespace anelmd::coreml {
namespace {

constexpr int kTries = 3;
// Where every token is a call, others get a turn after this many.
constexpr int kSinglesPerStep = 8;

// An export is this header, the tokens, and then what Runner::Read() gives.
struct ExportHeader {
  int64_t position_bytes, begin, count;
};

bool AllFinite(std::string_view halves) {
  for (size_t at = 0; at < halves.size(); at += sizeof(uint16_t)) {
    uint16_t half = 0;
    std::memcpy(&half, halves.data() + at, sizeof half);
    if ((half & 0x7C00U) == 0x7C00U) return false;
  }
  return true;
}

class BundleBackend final : public Backend {
 public:
  BundleBackend(BackendInfo info, CheckedRunner first, Launcher relaunch, KvLedger& ledger)
      : info_(std::move(info)),
        geometry_(first.runner->geometry()),
        ledger_(ledger),
        slot_(std::move(first), std::move(relaunch)) {}
  BundleBackend(const BundleBackend&) = delete;
  BundleBackend& operator=(const BundleBackend&) = delete;

  ~BundleBackend() override {
    for (auto& [id, sequence] : sequences_) Refund(sequence);
  }

  [[nodiscard]] const BackendInfo& info() const override { return info_; }

  SequenceId Open() override {
    const SequenceId id{++last_id_};
    sequences_[id] = {.state = StateId{last_id_}, .account = ledger_.Account()};
    return id;
  }

  // A state has one owner, so its charge moves. If it does not fit, the next step must find room.
  void ChargeTo(SequenceId id, std::span<const Quota> quotas) override {
    Sequence& sequence = Find(id);
    std::shared_ptr<KvAccount> account = ledger_.Account(quotas);
    if (account == sequence.account) return;
    const bool charged = sequence.charged;
    Refund(sequence);
    sequence.account = std::move(account);
    if (charged && !Charge(sequence).ok()) DropState(sequence);
  }

  absl::StatusOr<ForkedSequence> Fork(SequenceId source, int length) override {
    const SequenceId id = Open();
    Sequence& fork = Find(id);
    const Sequence& original = Find(source);
    fork.account = original.account;
    CheckedRunner* const checked = slot_.get();
    length = std::min(length, original.computed);
    if (length <= 0 || checked == nullptr || !checked->copies_states) return ForkedSequence{id, 0};
    absl::Status copied = Charge(fork);
    if (copied.ok()) copied = checked->runner->Copy(original.state, fork.state, length);
    if (!copied.ok()) {
      Close(id);
      return copied;
    }
    fork.tokens.assign(original.tokens.begin(), original.tokens.begin() + length);
    fork.computed = length;
    return ForkedSequence{id, length};
  }

  // Later positions stay in the state, where the mask hides them until they are written over.
  int Truncate(SequenceId id, int length) override {
    Sequence& sequence = Find(id);
    length = std::clamp(length, 0, sequence.length());
    sequence.tokens.resize(length);
    sequence.computed = std::min(sequence.computed, length);
    return length;
  }

  void Close(SequenceId id) override {
    Sequence& sequence = Find(id);
    DropState(sequence);
    Refund(sequence);
    sequences_.erase(id);
  }

  absl::StatusOr<std::optional<Progress>> Prepare(int /*length*/, const Waker& waker) override {
    return slot_.Prepare(waker);
  }

  absl::StatusOr<Logits> Step(std::span<const StepEntry> entries) override {
    RETURN_IF_ERROR(
        CheckEntries(info_, entries, [this](SequenceId id) { return Find(id).length(); }));
    const StepEntry& entry = entries.front();
    Sequence& sequence = Find(entry.sequence);
    if (slot_.get() == nullptr) {
      return RetryLater(Error(Reason::kBackendFailed, "the bundle is being loaded again"));
    }
    RETURN_IF_ERROR(Charge(sequence));
    if (sequence.computed < sequence.length()) {
      // A step's worth at a time, so that the engine can attend to others.
      const auto lost = std::span(sequence.tokens).subspan(sequence.computed);
      RETURN_IF_ERROR(Compute(
          sequence, lost.first(std::min<size_t>(lost.size(), info_.rows_per_step)), nullptr));
      return RetryLater(Error(Reason::kBackendFailed, "a lost state is being computed again"));
    }
    logits_.clear();
    RETURN_IF_ERROR(Compute(sequence, entry.tokens, entry.logit_rows > 0 ? &logits_ : nullptr));
    sequence.tokens.insert(sequence.tokens.end(), entry.tokens.begin(), entry.tokens.end());
    sequence.failed_tries = 0;
    // No mask hides a NaN, so a rewind would not cure the state.
    if (!std::ranges::all_of(logits_, [](float logit) { return std::isfinite(logit); })) {
      DropState(sequence);
    }
    return Logits{logits_.data(), logits_.size(), info_.vocab_size};
  }

  absl::StatusOr<std::vector<std::byte>> Export(SequenceId id, int begin, int end) override {
    const Sequence& sequence = Find(id);
    if (begin < 0 || begin > end || end > sequence.length()) {
      return Error(Reason::kInvalidRequest, "cannot export positions {} to {} of {}", begin, end,
                   sequence.length());
    }
    CheckedRunner* const checked = slot_.get();
    if (checked == nullptr || !checked->copies_states || end > sequence.computed) {
      return Error(Reason::kBackendFailed, "its Core ML state is lost, or cannot be read");
    }
    std::string kv;
    if (begin < end) {
      ASSIGN_OR_RETURN(kv, checked->runner->Read(sequence.state, begin, end - begin));
    }
    if (!AllFinite(kv)) return Error(Reason::kBackendFailed, "the model overflowed in this range");
    const ExportHeader header{geometry_.position_bytes, begin, end - begin};
    std::vector<std::byte> exported;
    const auto append = [&](auto items) {
      const std::span<const std::byte> bytes = std::as_bytes(items);
      exported.insert(exported.end(), bytes.begin(), bytes.end());
    };
    append(std::span(&header, 1));
    append(std::span(sequence.tokens).subspan(begin, end - begin));
    append(std::span(kv));
    return exported;
  }

  absl::Status Import(SequenceId id, std::span<const std::byte> exported) override {
    Sequence& sequence = Find(id);
    ExportHeader header{};
    if (exported.size() >= sizeof header) std::memcpy(&header, exported.data(), sizeof header);
    if (header.position_bytes != geometry_.position_bytes || header.begin != sequence.length() ||
        header.count < 0 || header.count > info_.context - header.begin ||
        exported.size() !=
            sizeof header + header.count * (sizeof(TokenId) + header.position_bytes)) {
      return Error(Reason::kInvalidRequest, "the exported KV does not continue this sequence");
    }
    if (header.count == 0) return absl::OkStatus();
    std::vector<TokenId> tokens(header.count);
    const size_t token_bytes = std::span(tokens).size_bytes();
    std::memcpy(tokens.data(), exported.data() + sizeof header, token_bytes);
    const std::span<const std::byte> rest = exported.subspan(sizeof header + token_bytes);
    const std::string_view kv(reinterpret_cast<const char*>(rest.data()), rest.size());
    const auto unknown = [this](TokenId token) { return token < 0 || token >= info_.vocab_size; };
    if (!AllFinite(kv) || std::ranges::any_of(tokens, unknown)) {
      return Error(Reason::kInvalidRequest, "the exported KV holds a value that is out of range");
    }
    RETURN_IF_ERROR(Charge(sequence));
    // What cannot be written now is computed at the next step.
    CheckedRunner* const checked = slot_.get();
    if (checked != nullptr && checked->copies_states && sequence.computed == sequence.length()) {
      if (checked->runner->Write(sequence.state, sequence.computed, kv).ok()) {
        sequence.computed += static_cast<int>(header.count);
      } else {
        DropState(sequence);
      }
    }
    sequence.tokens.insert(sequence.tokens.end(), tokens.begin(), tokens.end());
    return absl::OkStatus();
  }

 private:
  struct Sequence {
    StateId state{};
    std::shared_ptr<KvAccount> account;
    bool charged = false;
    std::vector<TokenId> tokens;
    int computed = 0;    // how many of them the state holds,
    int generation = 0;  // if the runner is still this one
    int failed_tries = 0;

    [[nodiscard]] int length() const { return static_cast<int>(tokens.size()); }
  };

  Sequence& Find(SequenceId id) {
    const auto found = sequences_.find(id);
    ANELM_CHECK(found != sequences_.end());
    Sequence& sequence = found->second;
    if (std::exchange(sequence.generation, slot_.generation()) != slot_.generation()) {
      sequence.computed = 0;
    }
    return sequence;
  }

  absl::Status Charge(Sequence& sequence) const {
    if (!sequence.charged) RETURN_IF_ERROR(sequence.account->Charge(geometry_.state_bytes));
    sequence.charged = true;
    return absl::OkStatus();
  }

  void Refund(Sequence& sequence) const {
    if (std::exchange(sequence.charged, false)) sequence.account->Refund(geometry_.state_bytes);
  }

  void DropState(Sequence& sequence) {
    if (CheckedRunner* const checked = slot_.get()) checked->runner->Release(sequence.state);
    sequence.computed = 0;
  }

  absl::Status Compute(Sequence& sequence, std::span<const TokenId> tokens,
                       std::vector<float>* logits) {
    const CheckedRunner& checked = *slot_.get();
    const absl::Status fed =
        checked.runner->Feed(sequence.state, sequence.computed, tokens, checked.method, logits);
    if (fed.ok()) {
      sequence.computed += static_cast<int>(tokens.size());
      return fed;
    }
    DropState(sequence);
    ++sequence.failed_tries;
    // Some faults, such as running out of IOSurfaces, end only with the process.
    if (sequence.failed_tries == kTries - 1) slot_.Distrust();
    if (sequence.failed_tries < kTries) return RetryLater(fed);
    sequence.failed_tries = 0;
    return Error(Reason::kBackendFailed,
                 "a step failed {} times: {}; see `anelmctl selftest` on this bundle", kTries,
                 MessageOf(fed));
  }

  const BackendInfo info_;
  const Geometry geometry_;
  KvLedger& ledger_;
  RunnerSlot slot_;
  std::unordered_map<SequenceId, Sequence> sequences_;
  uint64_t last_id_ = 0;
  std::vector<float> logits_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Backend>> MakeBundleBackend(BackendInfo info, CheckedRunner first,
                                                           Launcher relaunch, KvLedger& ledger) {
  const Geometry geometry = first.runner->geometry();
  if (geometry.state_bytes > ledger.budget()) {
    return Error(Reason::kOutOfMemory,
                 "each of its conversations takes {} of KV cache, but the budget is {}; raise "
                 "--kv-budget",
                 FormatBytes(geometry.state_bytes), FormatBytes(ledger.budget()));
  }
  info.name = "coreml";
  info.vocab_size = static_cast<int>(geometry.vocabulary);
  info.context = std::min(info.context, static_cast<int>(geometry.context));
  info.rows_per_step =
      first.method == Method::kSingles ? kSinglesPerStep : static_cast<int>(geometry.batch);
  info.shared_prefill_rows = info.rows_per_step;
  // A second sequence or row of logits would be a second pass, so neither sharing a step nor
  // guessing tokens gains anything.
  info.sequences_per_step = 1;
  info.logit_rows_per_step = 1;
  info.warnings.insert(info.warnings.end(), first.warnings.begin(), first.warnings.end());
  return std::make_shared<BundleBackend>(std::move(info), std::move(first), std::move(relaunch),
                                         ledger);
}

}  // namespace anelmd::coreml
