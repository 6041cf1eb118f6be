#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "daemon/backend/ane/device/device.h"
#include "daemon/platform/environment.h"

namespace anelmd::ane {

// ANELM_E5RT_LIBRARY, else the system's. BACKEND_FAILED on a machine that has no Neural Engine.
absl::StatusOr<std::filesystem::path> FindE5rtLibrary(const Environment& environment);

// The device in this process, whose ids count up from `first_id`.
//
// It shares the runtime's fate in a crash or a hang, notices a cancellation only before and after a
// compile, and does not pause after a failed one. The daemon therefore runs it in a worker.
absl::StatusOr<std::unique_ptr<Device>> OpenE5rtDevice(const std::filesystem::path& library,
                                                       uint64_t first_id = 1,
                                                       int program_budget = kProgramBudget);

// The size of a staging area. OUT_OF_MEMORY if no machine could hold it.
absl::StatusOr<size_t> StagingBytes(int64_t elements);

}  // namespace anelmd::ane
