// The ops that exist, and the types of their results (rules 14 and 18).
#pragma once

#include <vector>

#include "tests/sim/mil/program.h"

namespace sim {

// Checks the op's parameters and returns its result types. Throws MilError.
std::vector<Type> InferTypes(const Program& program, const Op& op);

// Whether the op is among those that a published decoder has run on hardware.
bool IsProven(const Op& op);

// Of a checked op: its "axis", or its "axes" in rising order, counted from the front.
int64_t AxisOf(const Program& program, const Op& op, int64_t rank);
Shape AxesOf(const Program& program, const Op& op, int64_t rank);

// Of a checked conv: the zeros before and after the height, then the width.
Shape ConvPadding(const Program& program, const Op& op);

}  // namespace sim
