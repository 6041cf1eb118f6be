#pragma once

#include <chrono>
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
  bool pinned = false;                // it stays until an admin unloads it
  // When it will be unloaded if nothing uses it. Unset while it is busy or pinned.
  std::optional<std::chrono::system_clock::time_point> expire_time;
  bool busy = false;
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
  bool tools = false;                  // whether it can call tools
  bool reasoning = false;              // whether it can think before it answers
  bool infill = false;                 // whether it can fill a gap
  int32_t embedding_dimensions = 0;    // 0 unless it is an embedding model
  bool greedy_only = false;            // whether it gives only its likeliest token
  std::vector<std::string> warnings;   // its known defects, each with what to do
};

// Setting either is for admins.
struct LoadOptions {
  // How long the model stays after its last use. Default: its alias's, else the daemon's.
  std::optional<std::chrono::seconds> keep_alive = {};
  std::optional<bool> pin = {};  // true keeps it until it is unloaded, and false undoes that
};

struct DeleteModelOptions {
  // Also removes what other Hugging Face tools downloaded, which is otherwise kModelNotOurs.
  bool force = false;
};

// A short name for a model, with settings of its own. An unset one is the daemon's.
struct Alias {
  std::string name = {};       // up to 64 letters, digits and any of "._-:"
  std::string model = {};      // in a listing, empty for a folder that the caller may not name
  std::string backend = {};    // "auto", "ane", "coreml" or "cpu"
  std::string weights = {};    // "auto", "fp16", "int8" or "int4"
  int32_t context_tokens = 0;  // a limit below the model's own
  std::optional<std::chrono::seconds> keep_alive = {};
  bool pinned = false;
  std::string draft_model = {};  // the default of GenerateOptions::draft_model

  bool operator==(const Alias&) const = default;
};

}  // namespace anelm
