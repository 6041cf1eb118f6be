#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daemon/chat/embedding_input.h"
#include "daemon/chat/route.h"
#include "daemon/loader/catalog.h"
#include "daemon/loader/turnstile.h"

namespace anelmd {

// Names the spaces that vectors lie in. A name stands for the decoder's weights and the formats
// that hold them, the tokenizer, the pooling and the dimensions, and for nothing else. Apps store
// names, so the recipe must never change. Thread-safe.
class VectorFingerprints {
 public:
  explicit VectorFingerprints(const Catalog& catalog) : catalog_(catalog) {}

  // The route has begun. The first call for some files reads all their weights.
  absl::StatusOr<std::string> Of(const Caller& caller, const Route& route,
                                 const EmbeddingSpec& spec, const EmbeddingReader& reader,
                                 int dimensions, const Cancellation& cancellation);

 private:
  absl::StatusOr<std::string> OfFiles(const Caller& caller, const Model& model,
                                      const EmbeddingReader& reader,
                                      const Cancellation& cancellation);
  std::optional<std::string> Recall(const std::string& identity);

  const Catalog& catalog_;
  Turnstile readers_;  // so that a crowd asking about one model reads it once
  absl::Mutex mutex_;
  // Digests by ModelSummary::identity, oldest first.
  std::deque<std::pair<std::string, std::string>> known_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace anelmd
