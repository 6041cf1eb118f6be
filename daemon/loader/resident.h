#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include "daemon/loader/residency.h"

namespace anelmd {

// What tells one copy of weights from another.
struct CopyKey {
  std::string identity;
  Variant variant;
  bool fallback = false;  // the CPU's, for conversations that leave the Neural Engine

  friend bool operator==(const CopyKey&, const CopyKey&) = default;
};

// One copy of a model's weights, from the start of its load until its memory is back. All but `key`
// and `abandon` is guarded by the mutex of Residents.
struct Resident {
  enum class Phase : uint8_t {
    kLoading,
    kAbandoned,  // still loading, but for nobody
    kReady,
    kRetired,  // out of service; others may still point to its backend
    kGone,
  };

  CopyKey key;
  Cancellation abandon;  // ends its load, and later any work that holds no lease
  Phase phase = Phase::kLoading;
  std::shared_ptr<const Model> model;  // with its own context
  std::set<std::string> names;         // of the Models that have asked for it
  std::set<std::string> old_names;     // those of them that have come to mean other files

  int64_t bytes = 0;  // of the budget: set aside while it loads, and then what it took
  Progress progress;
  uint64_t updates = 0;
  absl::Status failure;
  std::chrono::steady_clock::time_point load_began;
  std::chrono::nanoseconds load_time{};

  // Callers get `placement.backend`, whose last copy only clears `lent`. So the backend is
  // destroyed through `owner`, on the loader's thread.
  Placement placement;
  std::shared_ptr<Backend> owner;
  bool lent = false;

  std::set<uint64_t> leases;  // by serial number
  std::chrono::steady_clock::time_point last_used, expires;
  Stay stay;
  bool unload_when_idle = false;
  std::string_view reason_to_go;  // a literal, for the log

  [[nodiscard]] bool IsMeantBy(const std::string& name) const {
    return names.contains(name) && !old_names.contains(name);
  }
  [[nodiscard]] bool outdated() const { return old_names.size() == names.size(); }
  [[nodiscard]] bool serving() const { return phase == Phase::kLoading || phase == Phase::kReady; }
  [[nodiscard]] bool idle() const { return phase == Phase::kReady && leases.empty(); }
  [[nodiscard]] bool on_neural_engine() const { return !placement.form.empty(); }
};

}  // namespace anelmd
