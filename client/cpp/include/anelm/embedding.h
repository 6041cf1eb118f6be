#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "anelm/priority.h"

namespace anelm {

struct EmbedOptions {
  int32_t dimensions = 0;        // keeps only the first so many; default: all
  std::string prompt_name = {};  // one that the model's files name, such as "query"
  bool truncate = false;         // cuts an input that would be kContextOverflow
  std::optional<Priority> priority = {};
};

struct Embedding {
  std::vector<float> values;
  int32_t token_count = 0;
  bool truncated = false;
};

struct EmbedResult {
  std::vector<Embedding> embeddings;  // one for each input
  std::string fingerprint;            // vectors can be compared only if this is the same
  std::string model;
  std::string backend;
};

}  // namespace anelm
