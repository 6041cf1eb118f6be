#pragma once

#include <string_view>

// Lines on standard error, from any thread. None may hold a key, a prompt or a reply.
namespace anelm_gateway {

void StartLog(bool verbose);

void LogDetail(std::string_view text);  // only if verbose
void LogInfo(std::string_view text);
void LogWarning(std::string_view text);

}  // namespace anelm_gateway
