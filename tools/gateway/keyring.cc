#include "tools/gateway/keyring.h"

#include <fmt/core.h>

#include <system_error>
#include <utility>

#include "tools/common/errors.h"
#include "tools/gateway/log.h"
#include "tools/gateway/openai/api_error.h"

namespace anelm_gateway {

namespace fs = std::filesystem;

Keyring::Keyring(fs::path file, bool must_exist, std::string socket)
    : file_(std::move(file)), socket_(std::move(socket)) {
  std::error_code error;
  const fs::file_status status = fs::status(file_, error);
  is_pipe_ = fs::is_fifo(status);
  Refresh();
  if (!bytes_ && must_exist) {
    throw anelm_tools::BadInput(
        fmt::format("there is no key file {0}; run `anelmctl key add NAME --api-key-file {0}`",
                    file_.string()));
  }
  if (fs::is_regular_file(status) &&
      (status.permissions() & (fs::perms::group_all | fs::perms::others_all)) != fs::perms::none) {
    LogWarning(
        fmt::format("other users may be able to reach {}; give it mode 600", file_.string()));
  }
}

bool Keyring::empty() const {
  const std::lock_guard lock(mutex_);
  return apps_.empty();
}

std::shared_ptr<const App> Keyring::Admit(std::string_view secret) {
  // The search compares digests, so its time tells nothing of a secret.
  const std::string digest = anelm_tools::DigestOf(secret);
  const std::lock_guard lock(mutex_);
  try {
    if (!is_pipe_) Refresh();
    last_fault_.clear();
  } catch (const anelm::Error& error) {
    if (std::exchange(last_fault_, error.what()) != error.what()) LogWarning(error.what());
    throw ApiError(503, "key_file_unusable", "the gateway cannot read its keys; its log says why");
  }
  if (const auto app = apps_.find(digest); app != apps_.end() && !secret.empty())
    return app->second;
  throw ApiError(401, "invalid_api_key",
                 fmt::format("{}; make one with `anelmctl key add NAME`, and send it as "
                             "`Authorization: Bearer KEY`",
                             secret.empty() ? "there is no key" : "the key is unknown or revoked"));
}

// The file is small, and its time would miss a change within one tick of the clock.
void Keyring::Refresh() {
  std::optional<std::string> bytes = anelm_tools::ReadKeyFileBytes(file_);
  if (bytes == bytes_) return;
  std::map<std::string, std::shared_ptr<const App>> apps;
  for (const anelm_tools::ApiKey& key : anelm_tools::ParseKeyFile(bytes.value_or(""), file_).keys) {
    const anelm::Client client({.socket = socket_, .app = key.name, .no_downloads = true});
    apps[key.sha256] = std::make_shared<const App>(App{key, client});
  }
  apps_ = std::move(apps);
  bytes_ = std::move(bytes);
}

}  // namespace anelm_gateway
