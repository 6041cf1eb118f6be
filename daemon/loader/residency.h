#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "daemon/loader/devices.h"

// How long models stay in memory, and which make way.
namespace anelmd {

using SteadyClock = std::function<std::chrono::steady_clock::time_point()>;

// One copy of a model's weights, as a listing shows it.
struct LoadedModel {
  std::shared_ptr<const Model> model;  // with its own context, not an alias's
  Placement placement;
  int64_t fallback_bytes = 0;  // of the CPU's copy, if LoadFallback() has made one
  bool pinned = false;
  bool busy = false;
  std::optional<std::chrono::nanoseconds> expires_in;  // unless it is pinned or busy
  Variant variant;
};

// What an admin asked of a loaded model, until it is unloaded. It overrides aliases and settings.
struct Stay {
  std::optional<std::chrono::milliseconds> keep_alive;
  std::optional<bool> pin;
};

// The daemon's keep-alive, or 30 times the load's time if that is longer, up to six times as much.
std::chrono::nanoseconds DefaultKeepAlive(std::chrono::seconds setting,
                                          std::chrono::nanoseconds load_time);

// How many of the `idle` models, whose sizes come in the order in which they should go, must go to
// meet the first of `needs` that can be met. Nothing if none can.
std::optional<size_t> CountToUnload(std::span<const int64_t> needs, int64_t free_bytes,
                                    std::span<const int64_t> idle);

}  // namespace anelmd
