#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "daemon/base/cancel.h"
#include "daemon/chat/session.h"
#include "daemon/config/settings.h"

namespace anelmd {

struct TurnSignals {
  Cancellation cancellation, interruption;
};

struct SessionEntry {
  SessionInfo info;  // a persistent session's transcript is null while it is only on the disk
  WallTime last_used;
  std::shared_ptr<TurnSignals> turn;
  std::shared_ptr<Cancellation> ended = std::make_shared<Cancellation>();
  bool at_store = false;  // somebody is reading or writing its rows
  uint64_t serial = 0;

  [[nodiscard]] bool busy() const { return turn != nullptr && !turn->cancellation.cancelled(); }
  [[nodiscard]] SessionInfo Now() const;
};

// Sessions by id and by name, with what each quota holds. Not thread-safe.
class SessionIndex {
 public:
  struct Census {
    int persistent = 0;
    int in_memory = 0;  // which would end with the daemon
  };

  explicit SessionIndex(Limits limits) : limits_(std::move(limits)) {}

  // Whether its name is free and its owner's quotas have room.
  [[nodiscard]] absl::Status CheckMayAdd(const SessionRecord& record) const;
  [[nodiscard]] absl::Status CheckRoomForText(uint32_t uid) const;

  void Add(const std::shared_ptr<SessionEntry>& entry);
  void Remove(const SessionEntry& entry);
  void Update(SessionEntry& entry, SessionInfo info);

  // Ends the sessions that have been idle too long. A persistent one only leaves memory.
  void Expire(WallTime now);

  // Null if there is none. Another app's namesake is found only by FindNamesake().
  [[nodiscard]] std::shared_ptr<SessionEntry> Find(const Caller& caller,
                                                   std::string_view session) const;
  [[nodiscard]] std::shared_ptr<SessionEntry> FindNamesake(uint32_t uid,
                                                           std::string_view name) const;

  [[nodiscard]] std::vector<const SessionEntry*> All() const;  // oldest first
  [[nodiscard]] Census census() const { return census_; }

 private:
  using Name = std::tuple<uint32_t, std::string, std::string>;  // user, name, app

  void Tally(const SessionRecord& record, int sign);

  const Limits limits_;
  std::map<std::string, std::shared_ptr<SessionEntry>, std::less<>> by_id_;
  std::map<Name, std::shared_ptr<SessionEntry>> by_name_;
  std::map<std::string, int> sessions_by_quota_;
  std::map<uint32_t, int64_t> text_by_user_;
  Census census_;
  uint64_t added_ = 0;
  WallTime least_recent_use_ = WallTime::max();  // or earlier
};

}  // namespace anelmd
