#pragma once

#include <cstdint>

#include "daemon/platform/cpu_features.h"

namespace anelmd {

// How many threads can compute at full speed at once; at least 1. On Linux, the physical cores
// that this process may use, capped by its cgroup's quota. On macOS, the performance cores.
int DefaultThreadCount();

// The machine's memory, or the cgroup's limit if that is less.
int64_t PhysicalMemoryBytes();

// For debuggers and `top`. Linux keeps the first 15 bytes.
void NameThisThread(const char* name);

}  // namespace anelmd
