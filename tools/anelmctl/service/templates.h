#pragma once

#include <string_view>

// The files in launchd/, which the build embeds.
namespace anelmctl::service {

extern const std::string_view kAgentPlist;
extern const std::string_view kDaemonPlist;
extern const std::string_view kGatewayPlist;
extern const std::string_view kGatewayService;
extern const std::string_view kUserSocket;
extern const std::string_view kUserService;
extern const std::string_view kSystemSocket;
extern const std::string_view kSystemService;

}  // namespace anelmctl::service
