#include "daemon/chat/session_index.h"

#include <algorithm>

#include "daemon/config/quota.h"

namespace anelmd {
namespace {

constexpr int64_t kMaxTextPerUser = 512 * kMiB;

}  // namespace

SessionInfo SessionEntry::Now() const {
  SessionInfo now = info;
  now.ended = ended;
  now.busy = busy();
  return now;
}

absl::Status SessionIndex::CheckMayAdd(const SessionRecord& record) const {
  if (by_name_.contains({record.owner.uid, record.name, record.owner.app})) {
    return Error(Reason::kSessionExists,
                 "a session named '{}' exists; use it, delete it, or pick another name",
                 record.name);
  }
  for (const Quota& quota : QuotasOf(limits_, record.owner)) {
    const auto found = sessions_by_quota_.find(quota.key);
    const int held = found == sessions_by_quota_.end() ? 0 : found->second;
    if (held < quota.sessions.most) continue;
    return Error(Reason::kLimitExceeded,
                 "{} has {} sessions, which is the limit; delete some, or raise {}", quota.holder,
                 held, quota.sessions.setting);
  }
  return CheckRoomForText(record.owner.uid);
}

absl::Status SessionIndex::CheckRoomForText(uint32_t uid) const {
  const auto found = text_by_user_.find(uid);
  if (found == text_by_user_.end() || found->second < kMaxTextPerUser) return absl::OkStatus();
  return Error(Reason::kLimitExceeded,
               "your sessions hold {} of text, and the limit is {}; delete some",
               FormatBytes(found->second), FormatBytes(kMaxTextPerUser));
}

void SessionIndex::Tally(const SessionRecord& record, int sign) {
  for (const Quota& quota : QuotasOf(limits_, record.owner)) {
    const int held = sessions_by_quota_[quota.key] += sign;
    if (held == 0) sessions_by_quota_.erase(quota.key);
  }
  text_by_user_[record.owner.uid] += sign * record.text_bytes;
  (record.persistent ? census_.persistent : census_.in_memory) += sign;
}

void SessionIndex::Add(const std::shared_ptr<SessionEntry>& entry) {
  const SessionInfo& info = entry->info;
  entry->serial = ++added_;
  by_id_[info.id] = entry;
  if (!info.name.empty()) by_name_[{info.owner.uid, info.name, info.owner.app}] = entry;
  Tally(info, 1);
  least_recent_use_ = std::min(least_recent_use_, entry->last_used);
}

void SessionIndex::Remove(const SessionEntry& entry) {
  const SessionInfo& info = entry.info;
  entry.ended->Cancel();
  Tally(info, -1);
  by_name_.erase({info.owner.uid, info.name, info.owner.app});
  by_id_.erase(by_id_.find(info.id));
}

void SessionIndex::Update(SessionEntry& entry, SessionInfo info) {
  text_by_user_[info.owner.uid] += info.text_bytes - entry.info.text_bytes;
  entry.info = std::move(info);
  least_recent_use_ = std::min(least_recent_use_, entry.last_used);
}

void SessionIndex::Expire(WallTime now) {
  const auto too_old = [&](WallTime used) {
    return used <= now &&
           std::chrono::floor<std::chrono::seconds>(now - used) >= limits_.session_idle;
  };
  if (!too_old(least_recent_use_)) return;
  least_recent_use_ = WallTime::max();
  for (auto next = by_id_.begin(); next != by_id_.end();) {
    const std::shared_ptr<SessionEntry> entry = (next++)->second;
    if (entry->turn != nullptr || entry->at_store) entry->last_used = now;
    if (!too_old(entry->last_used)) {
      least_recent_use_ = std::min(least_recent_use_, entry->last_used);
    } else if (entry->info.persistent) {
      entry->info.transcript = nullptr;
      entry->info.cache = {};
    } else {
      Remove(*entry);
    }
  }
}

std::shared_ptr<SessionEntry> SessionIndex::Find(const Caller& caller,
                                                 std::string_view session) const {
  if (const auto found = by_id_.find(session); found != by_id_.end()) {
    return found->second->info.owner.uid == caller.uid ? found->second : nullptr;
  }
  const auto found = by_name_.find({caller.uid, std::string(session), caller.app});
  return found == by_name_.end() ? nullptr : found->second;
}

std::shared_ptr<SessionEntry> SessionIndex::FindNamesake(uint32_t uid,
                                                         std::string_view name) const {
  const auto next = by_name_.lower_bound({uid, std::string(name), ""});
  if (next == by_name_.end()) return nullptr;
  const SessionInfo& info = next->second->info;
  return info.owner.uid == uid && info.name == name ? next->second : nullptr;
}

std::vector<const SessionEntry*> SessionIndex::All() const {
  std::vector<const SessionEntry*> all;
  all.reserve(by_id_.size());
  for (const auto& [id, entry] : by_id_) all.push_back(entry.get());
  std::ranges::sort(all, {}, &SessionEntry::serial);
  return all;
}

}  // namespace anelmd
