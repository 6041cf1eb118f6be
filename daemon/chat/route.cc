#include "daemon/chat/route.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "daemon/chat/prompts.h"

namespace anelmd {
namespace {

KvCache EmptyCache(Placement placement) {
  std::shared_ptr<Context> context = placement.engine->NewContext(placement.backend);
  return {std::move(placement), std::move(context)};
}

}  // namespace

Route::Route(Loader& loader, std::shared_ptr<const Model> model, Options options,
             const Cancellation& cancellation)
    : loader_(loader),
      model_(std::move(model)),
      cache_(std::move(options.cache)),
      no_fallback_(options.no_fallback),
      keep_(std::move(options.keep)),
      caller_(std::move(options.caller)),
      cancellation_(cancellation) {}

absl::Status Route::Begin(size_t tokens, int reply_tokens, const ProgressCallback& progress) {
  if (cache_.context == nullptr || (no_fallback_ && cache_.placement.is_fallback)) {
    ASSIGN_OR_RETURN(Placement placement, loader_.Load(caller_, model_, progress, cancellation_));
    if (no_fallback_ && placement.is_fallback) {
      return Error(Reason::kBackendFailed,
                   "{}; the CPU can serve {} if the request allows fallback",
                   placement.fallback_reason, model_->name());
    }
    cache_ = EmptyCache(std::move(placement));
  }
  const int context = backend().context;
  RETURN_IF_ERROR(
      CheckFits(*model_, std::max(context, cache_.placement.cpu_context), tokens, reply_tokens));
  if (static_cast<int64_t>(tokens) + reply_tokens <= context) {
    if (keep_) keep_(cache_);
    return absl::OkStatus();
  }
  if (MayFallBack()) return FallBack(Outgrown(), progress);
  return Error(
      Reason::kContextOverflow,
      "the prompt has {} tokens, but {} holds {} on the Neural Engine{}; shorten it, or {}", tokens,
      model_->name(), context, reply_tokens > 0 ? ", reply included" : "",
      cache_.placement.may_fall_back ? "allow fallback to the CPU"
                                     : "start anelmd with --backend auto");
}

bool Route::Outgrow(const ProgressCallback& progress) {
  if (!MayFallBack() || cache_.placement.cpu_context <= backend().context) return false;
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

bool Route::MayFallBack() const { return cache_.placement.may_fall_back && !no_fallback_; }

std::string Route::Outgrown() const {
  return fmt::format("the conversation outgrew the {} tokens that the Neural Engine holds",
                     backend().context);
}

void Route::AddReason(std::string_view reason) {
  std::string& reasons = cache_.placement.fallback_reason;
  if (!reasons.empty()) reasons += "; then ";
  reasons += reason;
}

absl::Status Route::FallBack(std::string_view reason, const ProgressCallback& progress) {
  absl::StatusOr<Placement> cpu = loader_.LoadFallback(caller_, model_, progress, cancellation_);
  if (!cpu.ok()) {
    return WithContext(cpu.status(), fmt::format("{}, and the CPU could not take over", reason));
  }
  spdlog::warn("a conversation with {} goes on with the CPU: {}", model_->name(), reason);
  cpu->is_fallback = true;
  const std::string remark = std::exchange(cpu->fallback_reason, cache_.placement.fallback_reason);
  cache_ = EmptyCache(*std::move(cpu));
  AddReason(remark.empty() ? std::string(reason) : fmt::format("{}; {}", reason, remark));
  if (keep_) keep_(cache_);
  return absl::OkStatus();
}

}  // namespace anelmd
