#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/caller.h"
#include "daemon/base/status.h"
#include "daemon/config/quota.h"
#include "daemon/config/settings.h"

namespace anelmd {

// An urgent call is a quick one with which an admin finds or mends a fault.
enum class Urgency : uint8_t { kOrdinary, kUrgent };

// Holds connections and calls to their quotas. Thread-safe.
class Admission {
 public:
  // A few connections over a quota are kept as spares, so that their calls can be told why they
  // fail. One app cannot take all of its user's.
  static constexpr int kSparesPerApp = 16;
  static constexpr int kSparesPerUser = 64;
  // Admins' urgent calls that may run beyond the quotas, or on a spare.
  static constexpr int kReservedCalls = 16;

  // What a call in flight counts against; nothing for one from the reserve.
  using Place = std::vector<Quota>;

  explicit Admission(Limits limits) : limits_(std::move(limits)) {}

  // False if the connection cannot even be a spare. Ids must rise.
  bool Connect(uint64_t connection, const Caller& program);

  // Gives the room to the oldest spare that can use it.
  void Disconnect(uint64_t connection);

  [[nodiscard]] bool IsSpare(uint64_t connection) const;
  [[nodiscard]] int connections() const;

  // LIMIT_EXCEEDED, naming the setting, if a quota is full. A connection counts for a label from
  // its first call with that label.
  absl::StatusOr<Place> BeginCall(uint64_t connection, const Caller& caller, Urgency urgency);
  void EndCall(const Place& place);

 private:
  // How many of one thing each quota holds.
  class Tally {
   public:
    [[nodiscard]] int Of(const Quota& quota) const;
    void Add(std::span<const Quota> quotas, int change);
    // Null if all have room.
    [[nodiscard]] const Quota* FirstFull(std::span<const Quota> quotas,
                                         Quota::Bound<int> Quota::* bound) const;

   private:
    std::map<std::string, int> by_key_;
  };

  struct Seat {
    std::vector<Quota> quotas;  // the user's, the executable's, then those of limited labels
    bool spare = false;
  };

  absl::Status Check(Seat& seat, const std::vector<Quota>& quotas);

  const Limits limits_;
  mutable std::mutex mutex_;  // guards all below
  std::map<uint64_t, Seat> seats_;
  Tally connections_, spares_, calls_;
  int reserved_calls_ = 0;
};

}  // namespace anelmd
