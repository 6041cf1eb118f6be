#include "daemon/chat/route.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "daemon/backend/kv_layout.h"
#include "daemon/chat/prompts.h"

namespace anelmd {

Route::Route(Loader& loader, std::shared_ptr<const Model> model, Options options,
             const Cancellation& cancellation)
    : loader_(loader),
      model_(std::move(model)),
      options_(std::move(options)),
      cancellation_(cancellation),
      allowed_tokens_(model_->spec.context_length) {
  for (const Quota& quota : options_.sponsor.quotas) {
    const int tokens = KvLayout(model_->spec).TokensWithin(quota.kv_bytes.most, allowed_tokens_);
    if (tokens == allowed_tokens_) continue;
    allowed_tokens_ = tokens;
    tightest_quota_ = &quota;
  }
}

absl::Status Route::Begin(const ProgressCallback& progress) {
  if (model_->embedding && !options_.embeds) {
    return Error(Reason::kCapabilityMissing,
                 "{} is an embedding model, and predicts no text; embed with it, or name another",
                 model_->name());
  }
  const KvCache& cache = options_.cache;
  // It stays where it has moved to for as long as that copy is in memory.
  const bool moved = cache.moved && !options_.no_fallback && !cache.context->backend().expired();
  ASSIGN_OR_RETURN(Placement placement,
                   moved ? loader_.LoadFallback(options_.caller, model_, progress, cancellation_)
                         : loader_.Load(options_.caller, model_, progress, cancellation_));
  if (options_.no_fallback && placement.is_fallback) {
    return Error(Reason::kBackendFailed, "{}; the CPU can serve {} if the request allows fallback",
                 placement.fallback_reason, model_->name());
  }
  Settle(std::move(placement), moved);
  return absl::OkStatus();
}

bool Route::BeginIfLoaded() {
  if (options_.cache.moved) return false;
  std::optional<Placement> placement = loader_.IfLoaded(*model_);
  if (!placement) return false;
  Settle(*std::move(placement), /*moved=*/false);
  return true;
}

void Route::Settle(Placement placement, bool moved) {
  placement_ = std::move(placement);
  KvCache& cache = options_.cache;
  if (cache.context != nullptr && cache.context->backend().lock() == placement_.backend) return;
  const auto afterlife = options_.keep ? Engine::Afterlife::kFreed : Engine::Afterlife::kKeptAWhile;
  cache.context = engine().NewContext(placement_.backend,
                                      {options_.caller.uid, options_.cache_scope}, afterlife);
  cache.moved = moved;
  if (!moved) cache.fallback_reason = placement_.fallback_reason;
}

int Route::context_tokens() const { return std::min(allowed_tokens_, backend().context); }

int Route::most_context_tokens() const {
  return MayFallBack() ? std::clamp(placement_.cpu_context, context_tokens(), allowed_tokens_)
                       : context_tokens();
}

absl::Status Route::Fit(size_t tokens, int reply_tokens, const ProgressCallback& progress) {
  const int most =
      std::min(model_->spec.context_length, std::max(placement_.cpu_context, backend().context));
  RETURN_IF_ERROR(CheckFits(*model_, most, tokens, reply_tokens));
  if (static_cast<int64_t>(tokens) + reply_tokens > allowed_tokens_) {
    const Quota& quota = *tightest_quota_;
    return Error(Reason::kContextOverflow,
                 "the prompt has {} tokens, but the {} of KV cache that {} may use hold {} of this "
                 "model's; shorten it, or raise {}",
                 tokens, FormatBytes(quota.kv_bytes.most), quota.holder, allowed_tokens_,
                 quota.kv_bytes.setting);
  }
  if (static_cast<int64_t>(tokens) + reply_tokens <= context_tokens()) {
    if (options_.keep) options_.keep(options_.cache);
    return absl::OkStatus();
  }
  if (MayFallBack()) return FallBack(Outgrown(), progress);
  return Error(
      Reason::kContextOverflow,
      "the prompt has {} tokens, but {} holds {} on the Neural Engine{}; shorten it, or {}", tokens,
      model_->name(), context_tokens(), reply_tokens > 0 ? ", reply included" : "",
      placement_.may_fall_back ? "allow fallback to the CPU" : "start anelmd with --backend auto");
}

bool Route::Outgrow(const ProgressCallback& progress) {
  if (most_context_tokens() <= context_tokens()) return false;
  const absl::Status moved = FallBack(Outgrown(), progress);
  if (!moved.ok()) AddReason(MessageOf(moved));
  return moved.ok();
}

absl::Status Route::Recover(const absl::Status& failure, const ProgressCallback& progress) {
  const Reason reason = ReasonOf(failure);
  // Running out of KV memory, or a fault in the request, would be the same on the CPU.
  const bool of_the_device = reason == Reason::kBackendFailed || reason == Reason::kIoFailed ||
                             reason == Reason::kContextOverflow || reason == Reason::kLimitExceeded;
  if (!of_the_device) return failure;
  if (!MayFallBack()) {
    // A reply under way ends well on this, as if its context were full, so the cause is kept.
    if (reason == Reason::kContextOverflow) AddReason(MessageOf(failure));
    return failure;
  }
  return FallBack(fmt::format("the Neural Engine could not go on: {}", MessageOf(failure)),
                  progress);
}

bool Route::MayFallBack() const { return placement_.may_fall_back && !options_.no_fallback; }

std::string Route::Outgrown() const {
  return fmt::format("the conversation outgrew the {} tokens that the Neural Engine holds",
                     backend().context);
}

void Route::AddReason(std::string_view reason) {
  std::string& reasons = options_.cache.fallback_reason;
  if (!reasons.empty()) reasons += "; then ";
  reasons += reason;
}

absl::Status Route::FallBack(std::string_view reason, const ProgressCallback& progress) {
  absl::StatusOr<Placement> cpu =
      loader_.LoadFallback(options_.caller, model_, progress, cancellation_);
  if (!cpu.ok()) {
    return WithContext(cpu.status(), fmt::format("{}, and the CPU could not take over", reason));
  }
  spdlog::warn("a conversation with {} goes on with the CPU: {}", model_->name(), reason);
  const std::string remark = cpu->fallback_reason;
  Settle(*std::move(cpu), /*moved=*/true);
  AddReason(remark.empty() ? std::string(reason) : fmt::format("{}; {}", reason, remark));
  if (options_.keep) options_.keep(options_.cache);
  return absl::OkStatus();
}

}  // namespace anelmd
