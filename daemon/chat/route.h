#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/base/cancel.h"
#include "daemon/engine/context.h"
#include "daemon/loader/loader.h"

namespace anelmd {

// Where a conversation's KV lives. Empty until its first turn.
struct KvCache {
  Placement placement;
  std::shared_ptr<Context> context;
};

// Where one call computes, and its move from the Neural Engine to the CPU. A move starts an empty
// cache, whose placement says why. Methods block while a model loads. Not thread-safe.
class Route {
 public:
  struct Options {
    KvCache cache;  // the conversation's, if it has one
    bool no_fallback = false;
    std::function<void(const KvCache&)> keep;  // told each cache that is put to use; may be empty
    Caller caller;
  };

  // The loader and the cancellation must outlive it.
  Route(Loader& loader, std::shared_ptr<const Model> model, Options options,
        const Cancellation& cancellation);

  // Call first. Finds a place that holds `tokens` and `reply_tokens` more.
  absl::Status Begin(size_t tokens, int reply_tokens, const ProgressCallback& progress);

  // Moves on from a full context. False if there is no larger one to be had.
  bool Outgrow(const ProgressCallback& progress);

  // Moves on from a job that ended in `failure`, or gives the failure to report.
  absl::Status Recover(const absl::Status& failure, const ProgressCallback& progress);

  [[nodiscard]] const KvCache& cache() const { return cache_; }
  [[nodiscard]] Engine& engine() const { return *cache_.placement.engine; }
  [[nodiscard]] const BackendInfo& backend() const { return cache_.placement.backend->info(); }
  [[nodiscard]] const std::string& reason() const { return cache_.placement.fallback_reason; }

 private:
  [[nodiscard]] bool MayFallBack() const;
  [[nodiscard]] std::string Outgrown() const;
  void AddReason(std::string_view reason);
  absl::Status FallBack(std::string_view reason, const ProgressCallback& progress);

  Loader& loader_;
  const std::shared_ptr<const Model> model_;
  KvCache cache_;
  const bool no_fallback_;
  const std::function<void(const KvCache&)> keep_;
  const Caller caller_;
  const Cancellation& cancellation_;
};

}  // namespace anelmd
