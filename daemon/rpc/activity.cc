#include "daemon/rpc/activity.h"

namespace anelmd {

Activity& Activity::operator+=(const Activity& more) {
  active_requests += more.active_requests;
  requests += more.requests;
  failed_requests += more.failed_requests;
  computed_tokens += more.computed_tokens;
  cached_tokens += more.cached_tokens;
  generated_tokens += more.generated_tokens;
  kv_bytes += more.kv_bytes;
  embeddings += more.embeddings;
  return *this;
}

Activity& ActivityTable::Row(uint32_t uid, const std::string& name) {
  if (const auto found = rows_.find({uid, name}); found != rows_.end()) return found->second;
  int names = 0;
  for (auto row = rows_.lower_bound({uid, ""}); row != rows_.end() && row->first.first == uid;
       ++row) {
    ++names;
  }
  if (names < kNamesPerUser && rows_.size() < kMaxRows) return rows_[{uid, name}];
  return rows_[{names > 0 ? uid : kOtherUsers, kOthers}];
}

ActivityTable::Rows ActivityTable::VisibleTo(const Caller& caller) const {
  Rows rows = rows_;
  if (!caller.admin)
    std::erase_if(rows, [&](const auto& row) { return row.first.first != caller.uid; });
  return rows;
}

ActivityTable::Rows SumOverUsers(const ActivityTable::Rows& rows) {
  ActivityTable::Rows sums;
  for (const auto& [key, activity] : rows) sums[{0, key.second}] += activity;
  return sums;
}

}  // namespace anelmd
