#include "daemon/rpc/admission.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace anelmd {
namespace {

absl::Status TooManyConnections(const Quota& quota) {
  return Error(Reason::kLimitExceeded,
               "{} already has {} connections open; close some, or raise {}", quota.holder,
               quota.connections.most, quota.connections.setting);
}

}  // namespace

int Admission::Tally::Of(const Quota& quota) const {
  const auto found = by_key_.find(quota.key);
  return found == by_key_.end() ? 0 : found->second;
}

void Admission::Tally::Add(std::span<const Quota> quotas, int change) {
  for (const Quota& quota : quotas) {
    int& count = by_key_[quota.key];
    count += change;
    if (count == 0) by_key_.erase(quota.key);
  }
}

const Quota* Admission::Tally::FirstFull(std::span<const Quota> quotas,
                                         Quota::Bound<int> Quota::* bound) const {
  for (const Quota& quota : quotas) {
    if (Of(quota) >= (quota.*bound).most) return &quota;
  }
  return nullptr;
}

bool Admission::Connect(uint64_t connection, const Caller& program) {
  Seat seat{QuotasOf(limits_, program)};
  const std::lock_guard lock(mutex_);
  if (const Quota* full = connections_.FirstFull(seat.quotas, &Quota::connections)) {
    const int of_app = spares_.Of(seat.quotas.back());
    if (of_app >= kSparesPerApp || spares_.Of(seat.quotas.front()) >= kSparesPerUser) return false;
    if (of_app == 0) spdlog::warn("{} has reached {}", full->holder, full->connections.setting);
    seat.spare = true;
  }
  (seat.spare ? spares_ : connections_).Add(seat.quotas, 1);
  seats_.emplace(connection, std::move(seat));
  return true;
}

void Admission::Disconnect(uint64_t connection) {
  const std::lock_guard lock(mutex_);
  const auto gone = seats_.extract(connection);
  if (gone.empty()) return;
  (gone.mapped().spare ? spares_ : connections_).Add(gone.mapped().quotas, -1);
  for (auto& [id, seat] : seats_) {
    if (!seat.spare || connections_.FirstFull(seat.quotas, &Quota::connections) != nullptr)
      continue;
    seat.spare = false;
    spares_.Add(seat.quotas, -1);
    connections_.Add(seat.quotas, 1);
  }
}

bool Admission::IsSpare(uint64_t connection) const {
  const std::lock_guard lock(mutex_);
  const auto found = seats_.find(connection);
  return found != seats_.end() && found->second.spare;
}

int Admission::connections() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(seats_.size());
}

absl::StatusOr<Admission::Place> Admission::BeginCall(uint64_t connection, const Caller& caller,
                                                      Urgency urgency) {
  Place place = QuotasOf(limits_, caller);
  const std::lock_guard lock(mutex_);
  const auto seat = seats_.find(connection);
  if (seat == seats_.end()) return Error(Reason::kCancelled, "the client has hung up");
  absl::Status status = Check(seat->second, place);
  if (status.ok()) {
    calls_.Add(place, 1);
    return place;
  }
  if (!caller.admin || urgency != Urgency::kUrgent || reserved_calls_ >= kReservedCalls) {
    return status;
  }
  ++reserved_calls_;
  return Place();
}

void Admission::EndCall(const Place& place) {
  const std::lock_guard lock(mutex_);
  if (place.empty()) --reserved_calls_;
  calls_.Add(place, -1);
}

absl::Status Admission::Check(Seat& seat, const std::vector<Quota>& quotas) {
  // A spare always has a full quota, or Disconnect() would have seated it.
  if (seat.spare) {
    return TooManyConnections(*connections_.FirstFull(seat.quotas, &Quota::connections));
  }
  if (const Quota* full = calls_.FirstFull(quotas, &Quota::calls)) {
    return Error(Reason::kLimitExceeded,
                 "{} already has {} calls in flight; wait for one to end, or raise {}",
                 full->holder, full->calls.most, full->calls.setting);
  }
  const Quota& app = quotas.back();
  if (app.connections.setting.empty() ||
      std::ranges::count(seat.quotas, app.key, &Quota::key) > 0) {
    return absl::OkStatus();
  }
  if (connections_.Of(app) >= app.connections.most) return TooManyConnections(app);
  seat.quotas.push_back(app);
  connections_.Add({&app, 1}, 1);
  return absl::OkStatus();
}

}  // namespace anelmd
