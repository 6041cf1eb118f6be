#pragma once

#include <chrono>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "tools/common/gateway_settings.h"

namespace anelm_gateway {

struct Settings {
  anelm_tools::ListenAddress listen;
  std::filesystem::path key_file;
  bool key_file_named = false;  // else it is the default one, which need not exist yet
  std::vector<std::string> hosts;
  std::vector<std::string> origins;
  std::string socket;
  std::chrono::milliseconds heartbeat = {};
  bool verbose = false;
  bool check = false;
  std::string text;  // for --help and --version: print it, and do nothing else
};

// From the command line, else the environment. Throws anelm::Error.
Settings ReadSettings(std::span<const char* const> words);

}  // namespace anelm_gateway
