#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/base/cancel.h"
#include "daemon/chat/session.h"
#include "daemon/loader/loader.h"

namespace anelmd {

// Where one call computes, and its move from the Neural Engine to the CPU. A move starts an empty
// cache. It keeps the model in memory. Methods block while a model loads. Not thread-safe.
class Route {
 public:
  struct Options {
    Caller caller;
    Sponsor sponsor;
    std::string cache_scope;
    bool no_fallback = false;
    // For a session: its cache, and what is told each cache that is put to use. Without that, the
    // cache outlives the call for a while.
    KvCache cache;
    std::function<void(const KvCache&)> keep;
    bool embeds = false;  // an embedding model serves no other call
  };

  // The loader and the cancellation must outlive it.
  Route(Loader& loader, std::shared_ptr<const Model> model, Options options,
        const Cancellation& cancellation);
  Route(const Route&) = delete;
  Route& operator=(const Route&) = delete;

  // Call one of these first. The second never loads, and is false where it would have to.
  absl::Status Begin(const ProgressCallback& progress);
  bool BeginIfLoaded();

  // Moves on, if it must, to a place that holds `tokens` and `reply_tokens` more.
  absl::Status Fit(size_t tokens, int reply_tokens, const ProgressCallback& progress);

  // Moves on from a full context. False if there is no larger one to be had.
  bool Outgrow(const ProgressCallback& progress);

  // Moves on from a job that ended in `failure`, or gives the failure to report.
  absl::Status Recover(const absl::Status& failure, const ProgressCallback& progress);

  // The tokens that this place holds, and that the largest it may move to does.
  [[nodiscard]] int context_tokens() const;
  [[nodiscard]] int most_context_tokens() const;

  [[nodiscard]] const Model& model() const { return *model_; }
  [[nodiscard]] const Sponsor& sponsor() const { return options_.sponsor; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] const std::shared_ptr<Context>& context() const { return options_.cache.context; }
  [[nodiscard]] Engine& engine() const { return *placement_.engine; }
  [[nodiscard]] const BackendInfo& backend() const { return placement_.backend->info(); }
  [[nodiscard]] const std::string& reason() const { return options_.cache.fallback_reason; }

 private:
  void Settle(Placement placement, bool moved);
  [[nodiscard]] bool MayFallBack() const;
  [[nodiscard]] std::string Outgrown() const;
  void AddReason(std::string_view reason);
  absl::Status FallBack(std::string_view reason, const ProgressCallback& progress);

  Loader& loader_;
  const std::shared_ptr<const Model> model_;
  Options options_;
  Placement placement_;
  const Cancellation& cancellation_;
  // The model's context, or what the caller's tightest KV quota holds if that is less.
  int allowed_tokens_;
  const Quota* tightest_quota_ = nullptr;
};

}  // namespace anelmd
