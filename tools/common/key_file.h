#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "anelm/priority.h"

// The gateway's keys, which anelmctl writes. Failures throw anelm::Error.
namespace anelm_tools {

// One app that may use the gateway. The secret itself is kept nowhere.
struct ApiKey {
  std::string name = {};
  std::string sha256 = {};  // of the secret, in hex
  anelm::Priority priority = anelm::Priority::kNormal;
  std::string model = {};   // for a request that names none
  bool drop_tools = false;  // a model that takes no tools answers without them
  int64_t created = 0;      // in seconds since 1970; 0 if unknown

  bool operator==(const ApiKey&) const = default;
};

struct KeyFile {
  std::vector<ApiKey> keys;
  bool plain = false;  // the file is one secret and nothing else, whose name is "default"
};

// Nothing if there is no such file.
std::optional<std::string> ReadKeyFileBytes(const std::filesystem::path& path);

// A blank file has no keys. `path` is for errors, which never quote a secret.
KeyFile ParseKeyFile(std::string_view bytes, const std::filesystem::path& path);
std::string FormatKeyFile(const std::vector<ApiKey>& keys);

// Up to 64 letters, digits and any of "._-".
bool IsKeyName(std::string_view name);

// It has 192 random bits, so its digest needs neither salt nor stretching.
std::string NewSecret();
std::string RandomHex(size_t bytes);
std::string DigestOf(std::string_view secret);

}  // namespace anelm_tools
