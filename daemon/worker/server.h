#pragma once

#include <cstdint>
#include <filesystem>

namespace anelmd::worker {

// The whole life of anelm-worker: opens the device, and serves it on the inherited sockets until
// the daemon closes them or dies. Ends the process itself if the runtime is busy then.
void Serve(const std::filesystem::path& library, uint64_t first_id, int program_budget);

}  // namespace anelmd::worker
