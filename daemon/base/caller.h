#pragma once

#include <cstdint>
#include <string>

namespace anelmd {

// Who asks. Only `uid` and `admin` are proof: a program chooses its label, and even its name.
struct Caller {
  uint32_t uid = 0;
  std::string app;         // the label that it declared, else `executable`
  std::string executable;  // the program's name, without its folder
  bool admin = false;
  bool no_downloads = false;  // it gave up any right to download
};

// Most urgent first.
enum class Priority : uint8_t { kInteractive, kNormal, kBackground };

}  // namespace anelmd
