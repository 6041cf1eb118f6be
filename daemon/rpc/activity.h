#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "daemon/base/caller.h"

namespace anelmd {

// The work of one app or one model; Activity in admin.proto documents each field.
struct Activity {
  int64_t active_requests = 0;
  int64_t requests = 0;
  int64_t failed_requests = 0;
  int64_t computed_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t kv_bytes = 0;
  int64_t embeddings = 0;  // inputs turned into vectors, which only the metrics show

  Activity& operator+=(const Activity& more);
};

// Activity by user and name. Callers choose the names, so the table is bounded. Not thread-safe.
class ActivityTable {
 public:
  using Rows = std::map<std::pair<uint32_t, std::string>, Activity>;

  static constexpr int kNamesPerUser = 64;
  static constexpr size_t kMaxRows = 1024;
  // The name under which further ones count, and the user under which further users do.
  static constexpr const char* kOthers = "(others)";
  static constexpr uint32_t kOtherUsers = UINT32_MAX;

  // The row lives as long as the table.
  Activity& Row(uint32_t uid, const std::string& name);

  // An admin sees every user's rows, and others their own.
  [[nodiscard]] Rows VisibleTo(const Caller& caller) const;

 private:
  Rows rows_;
};

// Adds up all users' rows of one name, under user 0.
ActivityTable::Rows SumOverUsers(const ActivityTable::Rows& rows);

}  // namespace anelmd
