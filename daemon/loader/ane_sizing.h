#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "daemon/backend/ane/compiler/compiler.h"

namespace anelmd {

using Ladders = std::map<ane::Form, std::vector<ane::Shape>>;

// About what the CPU's copy of a model takes.
int64_t CpuCopyBytes(const ModelSpec& spec, bool int8);

// The ladder of each form that fits in `bytes` beside `cpu_bytes`, which are kept for the CPU's
// copy unless that could never fit. OUT_OF_MEMORY if no form does.
absl::StatusOr<Ladders> FitLadders(const ane::Compiler& compiler, std::span<const ane::Form> forms,
                                   int64_t bytes, int64_t cpu_bytes);

}  // namespace anelmd
