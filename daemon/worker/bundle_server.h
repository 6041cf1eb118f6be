#pragma once

#include <string>

namespace anelmd::worker {

// The whole life of an anelm-worker that holds a bundle. It ends the process when the daemon closes
// the sockets or dies, whatever Core ML is doing.
[[noreturn]] void ServeBundle(const std::string& library);

}  // namespace anelmd::worker
