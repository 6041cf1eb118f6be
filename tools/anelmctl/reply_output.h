#pragma once

#include "anelm/anelm.h"
#include "tools/anelmctl/commands.h"

// How `run` and `chat` show a reply.
namespace anelmctl {

// Under --json this prints nothing, but still notices a closed pipe.
void PrintDelta(Console& console, const anelm::Delta& delta);

// Whether a simulator, and not a device, wrote the reply. It may call the daemon.
bool WasSimulated(const anelm::Client& client, const anelm::GenerateResult& result);

// The JSON object if that was asked for, and any notes on how the reply ended.
void PrintEnding(const Arguments& arguments, const anelm::Client& client, Console& console,
                 const anelm::GenerateResult& result);

}  // namespace anelmctl
