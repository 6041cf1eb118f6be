#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "anelm/sampling.h"

namespace anelm {

// A loaded model's place.
struct Residency {
  std::string backend;  // such as "cpu"
  std::string weights;  // such as "int8"
  int64_t memory_bytes = 0;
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
