#include "daemon/config/check_report.h"

#include <nlohmann/json.hpp>

#include "daemon/base/version.h"

namespace anelmd {

std::string CheckReport(const Settings& settings, const std::filesystem::path& config_file) {
  const nlohmann::json report = {
      {"version", std::string(Version())},
      {"config_file", config_file.string()},
      {"socket", settings.socket.string()},
      {"state_dir", settings.state_dir.string()},
      {"log_file", settings.log_file.value_or("").string()},
      {"stop_grace_seconds", settings.stop_grace.count()},
      {"hub_endpoint", settings.hub.endpoint},
      {"hub_cache", settings.hub.cache.string()},
      {"hub_token_file", settings.hub.token_file.string()},
      {"hub_offline", settings.hub.offline},
  };
  return report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace anelmd
