#include "daemon/platform/users.h"

#include <pwd.h>

#include <array>

namespace anelmd {

std::optional<uint32_t> FindUserId(const std::string& name) {
  passwd storage = {};
  passwd* account = nullptr;
  std::array<char, 16384> strings = {};
  getpwnam_r(name.c_str(), &storage, strings.data(), strings.size(), &account);
  if (account == nullptr || name.find('\0') != std::string::npos) return std::nullopt;
  return account->pw_uid;
}

}  // namespace anelmd
