#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <vector>

#include "daemon/backend/ane/device/device.h"

namespace anelmd::ane {

// The models on one device, so that one which needs program slots can take an idle one's.
// Thread-safe.
class Tenants {
 public:
  using Clock = std::chrono::steady_clock;

  class Tenant {
   public:
    // When it last used its programs. Nothing if it has none, is in a step, or is loading more.
    virtual std::optional<Clock::time_point> IdleSince() = 0;
    // Unloads them, until a request needs them again.
    virtual void Vacate() = 0;

   protected:
    ~Tenant() = default;
  };

  void Add(Tenant& tenant);
  void Remove(Tenant& tenant);

  // Has the others vacate, least recently used first, until `programs` more fit or all that are
  // left are busy. Blocks for a moment to tell busy from idle.
  void MakeRoom(const Tenant& asker, const Device& device, int programs);

 private:
  std::mutex mutex_;  // held while a tenant is called
  std::vector<Tenant*> tenants_;
};

}  // namespace anelmd::ane
