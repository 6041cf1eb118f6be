#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tools/anelmctl/service/process.h"

// The programs on disk.
namespace anelmctl::service {

// The program of that name beside this anelmctl, by the path that is likeliest to outlast an
// upgrade: Homebrew's opt link, else the links through which anelmctl was reached. Throws
// anelm::Error.
fs::path FindProgram(const std::string& name, const std::string& invoked_as,
                     const Variables& shell);

// anelmd's. Nothing if it does not run.
std::optional<std::string> VersionOf(const fs::path& program);

// What anelmd makes of its variables and its config file.
struct Settings {
  fs::path config_file;
  fs::path state_dir;
  fs::path log_file;
  int64_t stop_grace = 0;  // in seconds
  std::string hub_endpoint;
  fs::path hub_cache;
  fs::path hub_token_file;
  bool hub_offline = false;
};

// Asks the program, so that its rules have one home. Throws anelm::Error with its refusal.
Settings CheckSettings(const fs::path& program, const Variables& variables,
                       const std::optional<Account>& account = {});

}  // namespace anelmctl::service
