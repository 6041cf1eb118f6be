#include "daemon/engine/shares.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace anelmd {
namespace {

constexpr size_t kLevels = std::tuple_size_v<Standing>;

// So that whoever waits ends up level with newcomers.
constexpr double kForgivenSeconds = 1e-6;

// An executable's calls without a label are one more label.
std::string KeyOf(const Sponsor& sponsor, size_t level) {
  std::string key{static_cast<char>(sponsor.priority), static_cast<char>(level)};
  if (!sponsor.quotas.empty())
    key += sponsor.quotas[std::min(level, sponsor.quotas.size() - 1)].key;
  return key;
}

}  // namespace

void Shares::Elapse(Seconds time) {
  const double decay = std::exp2(-time / kHalfLife);
  for (auto& [key, used] : used_) used *= decay;
  std::erase_if(used_, [](const auto& entry) { return entry.second < kForgivenSeconds; });
}

void Shares::Charge(const Sponsor& sponsor, Seconds time) {
  for (size_t level = 0; level < kLevels; ++level) used_[KeyOf(sponsor, level)] += time.count();
}

std::vector<Standing> Shares::Standings(std::span<const Sponsor* const> sponsors) const {
  std::map<std::string, int> numbers;
  std::vector<Standing> standings(sponsors.size());
  for (size_t i = 0; i < sponsors.size(); ++i) {
    for (size_t level = 0; level < kLevels; ++level) {
      const std::string key = KeyOf(*sponsors[i], level);
      const auto used = used_.find(key);
      standings[i][level] = {used == used_.end() ? 0 : used->second,
                             numbers.try_emplace(key, static_cast<int>(i)).first->second};
    }
  }
  return standings;
}

Priority Turns::Next(const std::array<bool, 3>& waiting, bool newcomer) {
  const auto highest = static_cast<size_t>(std::ranges::find(waiting, true) - waiting.begin());
  size_t turn = highest;
  for (size_t lower = highest + 1; lower < waiting.size() && turn == highest; ++lower) {
    if (waiting[lower] && passed_over_[lower] >= kPatience[lower] * (newcomer ? 2 : 1))
      turn = lower;
  }
  for (size_t i = 0; i < waiting.size(); ++i) {
    passed_over_[i] = waiting[i] && i != turn && i != highest ? passed_over_[i] + 1 : 0;
  }
  return static_cast<Priority>(turn);
}

}  // namespace anelmd
