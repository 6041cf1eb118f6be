#include "daemon/backend/ane/tenants.h"

#include <thread>

namespace anelmd::ane {
namespace {

// A model in the middle of a reply steps more often than this, and would only load again at once.
constexpr std::chrono::milliseconds kLeastIdleTime(500);

}  // namespace

void Tenants::Add(Tenant& tenant) {
  const std::scoped_lock lock(mutex_);
  tenants_.push_back(&tenant);
}

void Tenants::Remove(Tenant& tenant) {
  const std::scoped_lock lock(mutex_);
  std::erase(tenants_, &tenant);
}

void Tenants::MakeRoom(const Tenant& asker, const Device& device, int programs) {
  const auto fits = [&] {
    const DeviceInfo info = device.info();
    return info.programs_loaded + programs <= info.program_budget;
  };
  const Clock::time_point asked = Clock::now();
  while (!fits()) {
    std::unique_lock lock(mutex_);
    Tenant* oldest = nullptr;
    Clock::time_point oldest_use = asked;
    for (Tenant* tenant : tenants_) {
      const auto since = tenant == &asker ? std::nullopt : tenant->IdleSince();
      if (!since || *since >= oldest_use) continue;
      oldest = tenant;
      oldest_use = *since;
    }
    if (oldest == nullptr) return;
    if (Clock::now() >= oldest_use + kLeastIdleTime) {
      oldest->Vacate();
    } else {
      lock.unlock();
      std::this_thread::sleep_until(oldest_use + kLeastIdleTime);
    }
  }
}

}  // namespace anelmd::ane
