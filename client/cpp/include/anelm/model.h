#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "anelm/sampling.h"

namespace anelm {

// The part of a model's matrices that is in one format.
struct FormatBytes {
  std::string format;  // such as "int4"
  int64_t bytes = 0;
};

// A loaded model's place.
struct Residency {
  std::string backend;  // such as "cpu"
  std::string weights;  // such as "int8"
  int64_t memory_bytes = 0;
  std::string form;             // on the Neural Engine: "lean" or "conservative"
  std::string fallback_reason;  // why the daemon's first choice does not serve it, if so
  std::vector<FormatBytes> formats;
  int32_t context_tokens = 0;  // on `backend`; beyond them the CPU takes over, if it may
  bool simulated = false;
  int64_t fallback_memory_bytes = 0;  // of the CPU's copy, once a conversation has needed it
};

// A model on this machine.
struct ModelInfo {
  std::string name;
  std::string revision;  // the Hub commit; empty for a folder
  std::string path;
  std::string architecture;
  int64_t parameters = 0;
  int64_t disk_bytes = 0;
  int32_t context_tokens = 0;  // for a prompt and its reply together
  bool chat = false;           // whether it has a chat template
  Sampling default_sampling;
  std::optional<Residency> residency;  // set while it is in memory
};

}  // namespace anelm
