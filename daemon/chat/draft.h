#pragma once

#include <memory>
#include <string>

#include "daemon/chat/route.h"
#include "daemon/loader/catalog.h"

namespace anelmd {

// The draft model that a request names, or else its model's alias does; null for none. A fault in
// the alias's is only logged, since the reply is the same without it. Blocks.
absl::StatusOr<std::shared_ptr<const Model>> OpenDraft(Catalog& catalog, const Caller& caller,
                                                       const Model& model, const std::string& named,
                                                       const ProgressCallback& progress,
                                                       const Cancellation& cancellation);

// Loads a draft model for a reply on `reply`. Null where it cannot help: it does not load, or lands
// on another device. Blocks.
std::unique_ptr<Route> LoadDraft(Loader& loader, std::shared_ptr<const Model> draft,
                                 const Caller& caller, const Route& reply,
                                 const ProgressCallback& progress,
                                 const Cancellation& cancellation);

}  // namespace anelmd
