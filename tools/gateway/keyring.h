#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "anelm/client.h"
#include "tools/common/key_file.h"

namespace anelm_gateway {

// Whoever holds one key.
struct App {
  anelm_tools::ApiKey key;
  anelm::Client client;  // has the key's name for its label, and downloads nothing
};

// The key file as it is at each request. Thread-safe.
class Keyring {
 public:
  // Throws anelm::Error if the file is unusable, or if it is missing and `must_exist`.
  Keyring(std::filesystem::path file, bool must_exist, std::string socket);

  [[nodiscard]] bool empty() const;

  // Throws ApiError: 401 for an unknown key, and 503 for any while the file is unusable, since a
  // key may have been revoked in it.
  std::shared_ptr<const App> Admit(std::string_view secret);

 private:
  void Refresh();

  const std::filesystem::path file_;
  const std::string socket_;
  bool is_pipe_ = false;  // which can be read only once

  mutable std::mutex mutex_;
  std::optional<std::string> bytes_;                        // what `apps_` was made from
  std::map<std::string, std::shared_ptr<const App>> apps_;  // by digest
  std::string last_fault_;
};

}  // namespace anelm_gateway
