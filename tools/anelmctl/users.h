#pragma once

#include <pwd.h>

#include <cstdint>
#include <string>

namespace anelmctl {

// The account's name, else its number. For the main thread.
inline std::string UserName(uint32_t uid) {
  const passwd* entry = getpwuid(uid);
  return entry != nullptr ? entry->pw_name : std::to_string(uid);
}

}  // namespace anelmctl
