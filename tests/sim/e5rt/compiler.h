// Compiling, and the cache of bundles (rules 9 and 10).
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "tests/sim/mil/mil.h"

namespace sim {

// One of the device's few places for a loaded function. It is free again once destroyed.
struct Slot;

struct Compiled {
  std::string mil_path;  // As first compiled, also for a reopened bundle.
  std::unique_ptr<Executable> executable;
  bool stale = false;
  std::weak_ptr<Slot> slot;
};

// Both throw Failure. They touch no handle, so they can run without the library's lock.
std::shared_ptr<Compiled> Compile(const std::string& mil_path, const std::filesystem::path& cache,
                                  bool force);
std::shared_ptr<Compiled> Reopen(const std::filesystem::path& bundle);

}  // namespace sim
