#pragma once

#include <memory>
#include <string>

#include "anelm/client.h"
#include "tools/bench/workload.h"

// Making a trial warms its engine up and fills its depth, which may take long.
namespace anelm_bench {

struct PeerOptions {
  std::string program;
  std::string gguf;
  int threads = 1;
  bool flash_attention = false;
};

// Timed by the client's clock, from the request to the end of the reply, with speculation off.
std::unique_ptr<Trial> MakeDaemonTrial(const anelm::Client& client, const std::string& model,
                                       const Workload& workload);

// For prefill, decode and depth. Timed by llama-bench itself, which neither samples nor streams.
std::unique_ptr<Trial> MakeLlamaBenchTrial(const PeerOptions& peer, const Workload& workload,
                                           int rounds);

// For streams and turn 2. Timed as the daemon is.
std::unique_ptr<Trial> MakeLlamaServerTrial(const PeerOptions& peer, const Workload& workload);

}  // namespace anelm_bench
