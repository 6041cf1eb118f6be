#include "daemon/chat/draft.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace anelmd {
namespace {

// Generations of one family add a few control tokens at the end. A wrong guess costs only time, so
// a sample of the rest will do.
bool HasSameTokens(const Tokenizer& one, const Tokenizer& other) {
  constexpr size_t kSamples = 64;
  const auto& ours = one.vocabulary().entries();
  const auto& theirs = other.vocabulary().entries();
  const size_t common = std::min(ours.size(), theirs.size());
  if (common < std::max(ours.size(), theirs.size()) * 9 / 10) return false;
  for (size_t i = 0; i < kSamples; ++i) {
    const size_t token = i * common / kSamples;
    if (!ours[token].special && ours[token].bytes != theirs[token].bytes) return false;
  }
  return true;
}

absl::StatusOr<std::shared_ptr<const Model>> Open(Catalog& catalog, const Caller& caller,
                                                  const Model& model, const std::string& name,
                                                  const ProgressCallback& progress,
                                                  const Cancellation& cancellation) {
  auto draft = catalog.Open(caller, name, progress, cancellation);
  if (!draft.ok()) return WithContext(draft.status(), "the draft model");
  if (HasSameTokens(*model.tokenizer, *(*draft)->tokenizer)) return draft;
  return Error(Reason::kInvalidRequest,
               "the draft model {} has other tokens than the model; choose a smaller one of the "
               "same family",
               name);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Model>> OpenDraft(Catalog& catalog, const Caller& caller,
                                                       const Model& model, const std::string& named,
                                                       const ProgressCallback& progress,
                                                       const Cancellation& cancellation) {
  if (!named.empty()) return Open(catalog, caller, model, named, progress, cancellation);
  if (model.options.draft_model.empty()) return nullptr;
  // An admin named it.
  Caller entitled = caller;
  entitled.admin = true;
  auto draft = Open(catalog, entitled, model, model.options.draft_model, progress, cancellation);
  if (draft.ok() || ReasonOf(draft.status()) == Reason::kCancelled) return draft;
  spdlog::warn("{} goes without its alias's draft model: {}", model.name(),
               MessageOf(draft.status()));
  return nullptr;
}

std::unique_ptr<Route> LoadDraft(Loader& loader, std::shared_ptr<const Model> draft,
                                 const Caller& caller, const Route& reply,
                                 const ProgressCallback& progress,
                                 const Cancellation& cancellation) {
  auto route = std::make_unique<Route>(
      loader, std::move(draft),
      Route::Options{caller, reply.sponsor(), reply.context()->scope().name}, cancellation);
  const absl::Status loaded = route->Begin(progress);
  if (loaded.ok() && &route->engine() == &reply.engine()) return route;
  if (!cancellation.cancelled()) {
    spdlog::warn("{} goes without the draft model {}: {}", reply.model().name(),
                 route->model().name(),
                 loaded.ok() ? "it is on another device" : MessageOf(loaded));
  }
  return nullptr;
}

}  // namespace anelmd
