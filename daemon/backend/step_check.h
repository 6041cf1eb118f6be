#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "daemon/backend/backend.h"

namespace anelmd {

// INVALID_REQUEST for a step that Backend::Step() must refuse.
absl::Status CheckEntries(const BackendInfo& info, std::span<const StepEntry> entries,
                          absl::FunctionRef<int(SequenceId)> length_of);

}  // namespace anelmd
