// The static rules, 14 to 19.
#pragma once

#include "tests/sim/mil/program.h"

namespace sim {

Report CheckProgram(const Program& program, const Options& options);

// Whether the value is a slice that starts past the beginning of the last axis.
bool IsOffsetSlice(const Program& program, int value);

}  // namespace sim
