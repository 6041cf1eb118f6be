#pragma once

#include <memory>

#include "daemon/chat/generator.h"
#include "daemon/chat/session_table.h"

namespace anelmd {

// This folder's parts, wired together.
class Conversations {
 public:
  // The catalog and the loader must outlive it.
  static absl::StatusOr<std::unique_ptr<Conversations>> Open(const Settings& settings,
                                                             Catalog& catalog, Loader& loader) {
    return std::unique_ptr<Conversations>(new Conversations(settings, catalog, loader));
  }

  SessionTable& sessions() { return sessions_; }
  Generator& generator() { return generator_; }

 private:
  Conversations(const Settings& settings, Catalog& catalog, Loader& loader)
      : sessions_(settings.limits), generator_(catalog, loader, sessions_) {}

  SessionTable sessions_;
  Generator generator_;
};

}  // namespace anelmd
