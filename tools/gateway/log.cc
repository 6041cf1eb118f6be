#include "tools/gateway/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <string>

namespace anelm_gateway {
namespace {

// A line may quote a caller, who must not forge another or drive a terminal.
void Log(spdlog::level::level_enum level, std::string_view text) {
  constexpr size_t kMaxBytes = 2000;
  std::string line(text.substr(0, kMaxBytes));
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  spdlog::log(level, "{}", line);
}

}  // namespace

void StartLog(bool verbose) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("anelm-gateway"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
  spdlog::set_level(verbose ? spdlog::level::debug : spdlog::level::info);
}

void LogDetail(std::string_view text) { Log(spdlog::level::debug, text); }
void LogInfo(std::string_view text) { Log(spdlog::level::info, text); }
void LogWarning(std::string_view text) { Log(spdlog::level::warn, text); }

}  // namespace anelm_gateway
