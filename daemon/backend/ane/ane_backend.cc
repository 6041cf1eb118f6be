#include "daemon/backend/ane/ane_backend.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <numeric>

#include "daemon/backend/ane/chain_loader.h"
#include "daemon/backend/ane/dispatcher.h"
#include "daemon/backend/ane/ladder.h"
#include "daemon/base/half.h"

namespace anelmd::ane {
namespace {

constexpr int kLogitRows = 4 * kHeadRows;

// An estimate, for the two copies from a page to an arena, one of which transposes the keys.
constexpr double kRefillBytesPerSecond = 4e9;

// A shape costs a compile and a copy of the weights, so it must save a step this much of its time.
constexpr double kWorthwhileSaving = 0.25;

BackendInfo Describe(const ModelSpec& spec, const Compiler& compiler,
                     std::span<const Shape> ladder) {
  const std::array<int64_t, 3> bytes = compiler.BytesByFormat();
  const auto commonest = static_cast<WeightFormat>(std::ranges::max_element(bytes) - bytes.begin());
  const int rows = std::ranges::max(ladder, {}, &Shape::rows).rows;
  return {
      .name = "ane",
      .weights = std::string(FormatName(commonest)),
      .weight_bytes = std::reduce(bytes.begin(), bytes.end()),
      .vocab_size = spec.vocab_size,
      .context = std::min(spec.context_length, std::ranges::max(ladder, {}, &Shape::slots).slots),
      .rows_per_step = std::max(rows, kLogitRows),
      .logit_rows_per_step = kLogitRows,
      .sequences_per_step = kLogitRows,
      // A dispatch costs the same however full it is.
      .shared_prefill_rows = rows};
}

class LadderBackend final : public AneBackend {
 public:
  LadderBackend(std::shared_ptr<Device> device, const ModelSpec& spec, Compiler compiler,
                BackendOptions options, KvLedger& ledger)
      : AneBackend(Describe(spec, compiler, options.ladder), KvLayout(spec), ledger,
                   {.variant = spec.qkv_bias ? 1 : 0, .limit = FloatToHalf(kKvLimit)}),
        device_(std::move(device)),
        compiler_(std::move(compiler)),
        options_(std::move(options)),
        hidden_size_(spec.hidden_size),
        refill_seconds_(static_cast<double>(layout().page_bytes()) / kPageTokens /
                        kRefillBytesPerSecond) {}

  absl::Status Start(const ModelSpec& spec) {
    ChainLoader::Check check;
    if (options_.check) {
      check = [this, spec](const ChainLoader::Loaded& loaded, const Cancellation& cancellation) {
        return Check(spec, loaded, cancellation);
      };
    }
    ASSIGN_OR_RETURN(auto loader, ChainLoader::Start(*device_, compiler_, options_, check));
    return Start(spec, std::move(loader));
  }

  absl::Status Start(const ModelSpec& spec, std::unique_ptr<ChainLoader> loader) {
    loader_ = std::move(loader);
    ASSIGN_OR_RETURN(dispatcher_,
                     Dispatcher::Create(*device_, spec, compiler_, options_.form, options_.ladder));
    for (const Shape shape : options_.ladder) {
      rungs_.push_back({shape, compiler_.EstimateStepSeconds(options_.form, shape)});
    }
    return absl::OkStatus();
  }

  [[nodiscard]] BackendState state() const override {
    BackendState state{.form = options_.form,
                       .ladder = options_.ladder,
                       .bytes_by_format = compiler_.BytesByFormat(),
                       .simulated = device_->info().simulated};
    for (const auto& chain : loader_->loaded().shapes) state.loaded.push_back(chain->shape());
    return state;
  }

  absl::Status Load(Shape shape, const ProgressCallback& progress,
                    const Cancellation& cancellation) override {
    return loader_->LoadNow(shape, progress, cancellation);
  }

  void SeekCheaperShapes(bool seek) override { seek_ = seek; }

  absl::StatusOr<std::optional<Progress>> Prepare(int length, const Waker& waker) override {
    return loader_->Prepare(length, waker);
  }

 private:
  // An entry of the step in hand.
  struct Work {
    const PagedEntry* entry = nullptr;
    int first_logit_row = 0;  // among the step's
    int done = 0;             // of its tokens
  };

  // On the loader's thread.
  absl::Status Check(const ModelSpec& spec, const ChainLoader::Loaded& loaded,
                     const Cancellation& cancellation) const {
    const Shape shape = loaded.shapes.front()->shape();
    KvLedger ledger(std::numeric_limits<int64_t>::max());
    LadderBackend alone(device_, spec, compiler_, {.form = options_.form, .ladder = {shape}},
                        ledger);
    RETURN_IF_ERROR(alone.Start(spec, ChainLoader::Holding(*device_, compiler_, loaded)));
    RETURN_IF_ERROR(options_.check(shape, alone, cancellation));
    // Serving starts from a zeroed arena.
    return alone.dispatcher_->IsBlank(*loaded.shapes.front())
               ? absl::OkStatus()
               : RetryLater(MakeError(Reason::kBackendFailed, "the arena could not be zeroed"));
  }

  absl::StatusOr<Logits> Compute(std::span<const PagedEntry> entries) override {
    loader_->BeginStep();
    absl::Status status = TryStep(entries);
    loader_->EndStep();
    bool exhausted = false;
    for (const PagedEntry& entry : entries) {
      if (++entry.sequence->failed_tries >= kMaxTries) exhausted = true;
    }
    if (MustRetry(status) && exhausted) {
      status = Error(Reason::kBackendFailed,
                     "the Neural Engine failed {} times in a row ({}); try again, or use "
                     "--backend cpu",
                     kMaxTries, MessageOf(status));
    }
    if (!MustRetry(status)) {
      for (const PagedEntry& entry : entries) entry.sequence->failed_tries = 0;
    }
    RETURN_IF_ERROR(status);
    return Logits{logits_.data(), static_cast<size_t>(info().vocab_size), info().vocab_size};
  }

  void Forget(std::span<const PositionId> ids) override {
    dispatcher_->Forget(ids);
    for (const auto& chain : loader_->loaded().shapes) dispatcher_->Scrub(*chain);
  }

  absl::Status TryStep(std::span<const PagedEntry> entries) {
    std::vector<Work> work;
    std::vector<Need> needs;
    int logit_rows = 0;
    int longest = 0;
    for (const PagedEntry& entry : entries) {
      if (!entry.sequence->overflowed_at) {
        work.push_back({&entry, logit_rows});
        needs.push_back({entry.sequence->ids, static_cast<int>(entry.tokens.size())});
        longest = std::max(longest, static_cast<int>(entry.sequence->ids.size()));
      }
      logit_rows += entry.logit_rows;
    }

    const ChainLoader::Loaded loaded = loader_->loaded();
    const auto chain_of = [&](Shape shape) {
      return std::ranges::find(loaded.shapes, shape, &ProgramChain::shape);
    };
    std::vector<Rung> rungs = rungs_;
    std::erase_if(rungs,
                  [&](const Rung& rung) { return chain_of(rung.shape) == loaded.shapes.end(); });
    const std::optional<StepPlan> plan = PlanPasses(rungs, needs, refill_seconds_);
    if (!plan || !loaded.head) {
      RETURN_IF_ERROR(loader_->Prepare(longest, nullptr).status());
      return RetryLater(MakeError(Reason::kBackendFailed, "the model's programs are not loaded"));
    }
    if (seek_ && rungs.size() < rungs_.size()) SeekCheaperThan(*plan, needs);

    states_.resize(static_cast<size_t>(logit_rows) * hidden_size_);
    for (const Pass& pass : plan->passes)
      RETURN_IF_ERROR(RunPass(**chain_of(pass.shape), pass, work));
    return RunHead(*loaded.head, entries, logit_rows);
  }

  void SeekCheaperThan(const StepPlan& plan, std::span<const Need> needs) {
    const StepPlan ideal = *PlanPasses(rungs_, needs, refill_seconds_);
    if (ideal.seconds > (1 - kWorthwhileSaving) * plan.seconds) return;
    for (const Pass& pass : ideal.passes) loader_->Seek(pass.shape);
  }

  absl::Status RunPass(const ProgramChain& chain, const Pass& pass, std::span<Work> work) {
    std::vector<Dispatcher::Chunk> chunks;
    for (const auto [need, rows] : pass.parts) {
      auto& [entry, first_logit_row, done] = work[need];
      if (entry->sequence->overflowed_at) continue;
      const int plain_rows = static_cast<int>(entry->tokens.size()) - entry->logit_rows;
      const int begin = std::max(0, done - plain_rows);
      const int end = std::max(0, done + rows - plain_rows);
      chunks.push_back({entry->sequence, entry->sequence->length + done,
                        entry->tokens.subspan(done, rows),
                        States(first_logit_row + begin, end - begin)});
      done += rows;
    }
    return chunks.empty() ? absl::OkStatus() : Report(chain, dispatcher_->RunLayers(chain, chunks));
  }

  absl::Status RunHead(const ProgramChain& head, std::span<const PagedEntry> entries,
                       int logit_rows) {
    const size_t vocabulary = info().vocab_size;
    logits_.resize(std::max(logits_.size(), logit_rows * vocabulary));
    std::vector<std::span<const float>> states;
    std::vector<std::span<float>> logits;
    int row = 0;
    for (const PagedEntry& entry : entries) {
      const int end = static_cast<int>(entry.sequence->ids.size());
      for (int position = end - entry.logit_rows; position < end; ++position, ++row) {
        const std::span<float> out = std::span(logits_).subspan(row * vocabulary, vocabulary);
        if (position < entry.sequence->overflowed_at.value_or(end)) {
          states.emplace_back(States(row, 1));
          logits.push_back(out);
        } else {
          std::ranges::fill(out, std::numeric_limits<float>::quiet_NaN());
        }
      }
    }
    for (size_t first = 0; first < states.size(); first += kHeadRows) {
      const size_t count = std::min<size_t>(kHeadRows, states.size() - first);
      RETURN_IF_ERROR(
          Report(head, dispatcher_->RunHead(head, std::span(states).subspan(first, count),
                                            std::span(logits).subspan(first, count))));
    }
    return absl::OkStatus();
  }

  absl::Status Report(const ProgramChain& chain, absl::Status status) {
    if (status.ok() || MustRetry(status)) loader_->Report(chain, status.ok());
    return status;
  }

  std::span<float> States(size_t first, size_t count) {
    return std::span(states_).subspan(first * hidden_size_, count * hidden_size_);
  }

  const std::shared_ptr<Device> device_;
  const Compiler compiler_;
  const BackendOptions options_;
  const int hidden_size_;
  const double refill_seconds_;
  std::vector<Rung> rungs_;
  std::atomic<bool> seek_ = true;
  std::unique_ptr<Dispatcher> dispatcher_;
  std::unique_ptr<ChainLoader> loader_;
  std::vector<float> states_;  // final hidden states, one for each row of `logits_`
  std::vector<float> logits_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<AneBackend>> AneBackend::Create(
    std::shared_ptr<Device> device, const ModelSpec& spec, Compiler compiler,
    BackendOptions options, KvLedger& ledger, const ProgressCallback& progress,
    const Cancellation& cancellation) {
  if (options.ladder.empty()) {
    return DeviceError(Fault::kNoSlot,
                       "the Neural Engine has no room for this model; unload another, or choose "
                       "narrower --weights");
  }
  const Shape first = options.ladder.front();
  auto backend = std::make_unique<LadderBackend>(std::move(device), spec, std::move(compiler),
                                                 std::move(options), ledger);
  RETURN_IF_ERROR(backend->Start(spec));
  RETURN_IF_ERROR(backend->Load(first, progress, cancellation));
  return std::unique_ptr<AneBackend>(std::move(backend));
}

}  // namespace anelmd::ane
