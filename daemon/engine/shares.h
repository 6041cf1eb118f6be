#pragma once

#include <array>
#include <chrono>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/caller.h"
#include "daemon/config/quota.h"

namespace anelmd {

// Whom a job is for.
struct Sponsor {
  Priority priority = Priority::kNormal;
  std::vector<Quota> quotas;  // as QuotasOf() gives them
};

// A sponsor's place in the queue of its priority; less goes first. For its user, its executable and
// its label, it gives the time that each has had lately and then a number to tell equals apart.
using Standing = std::array<std::pair<double, int>, 3>;

// Who has had how much of a device's time lately, within each priority. Not thread-safe.
class Shares {
 public:
  using Seconds = std::chrono::duration<double>;

  // Of the device's busy time. It bounds the head start of an app that has been quiet.
  static constexpr Seconds kHalfLife{0.25};

  // The device has worked for this long, so earlier use counts for less.
  void Elapse(Seconds time);
  void Charge(const Sponsor& sponsor, Seconds time);

  // Of each of `sponsors`. Among equals, the one that is listed first goes first.
  [[nodiscard]] std::vector<Standing> Standings(std::span<const Sponsor* const> sponsors) const;

 private:
  std::map<std::string, double> used_;
};

// Which priority has the next step: the highest that is waiting, unless a lower one is overdue.
class Turns {
 public:
  // How many steps in a row each priority may be passed over.
  static constexpr std::array<int, 3> kPatience = {0, 8, 32};

  // Some priority must be `waiting`. A `newcomer` in the highest puts an overdue turn off, though
  // not for ever.
  Priority Next(const std::array<bool, 3>& waiting, bool newcomer);

 private:
  std::array<int, 3> passed_over_{};
};

}  // namespace anelmd
