#pragma once

#include "anelm/anelm.h"
#include "tools/anelmctl/console.h"

// How `run` and `chat` show a reply.
namespace anelmctl {

// Under --json this prints nothing, but still notices a closed pipe.
void PrintDelta(Console& console, const anelm::Delta& delta);

// The JSON object if that was asked for, and any notes on how the reply ended.
void PrintEnding(Console& console, const anelm::GenerateResult& result,
                 const anelm::GenerateOptions& options, bool stats);

}  // namespace anelmctl
