#pragma once

#include <memory>
#include <string>

#include "daemon/engine/context.h"
#include "daemon/store/session_record.h"

namespace anelmd {

// Where a conversation's KV lives. It keeps no model in memory.
struct KvCache {
  std::shared_ptr<Context> context;  // null until it is first needed
  bool moved = false;                // from the Neural Engine to the CPU's copy of the model
  std::string fallback_reason;
};

// A session as of one moment.
struct SessionInfo : SessionRecord {
  std::shared_ptr<const Transcript> transcript;  // null in a listing
  KvCache cache;
  std::string forked_from;                    // an id, if this daemon forked it
  std::shared_ptr<const Cancellation> ended;  // set once the session has been deleted
  bool busy = false;

  [[nodiscard]] int cached_tokens() const { return cache.context ? cache.context->length() : 0; }
};

}  // namespace anelmd
