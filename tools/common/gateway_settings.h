#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

// What anelmctl must know of anelm-gateway's settings. Failures throw anelm::Error.
namespace anelm_tools {

// The variables behind its flags, which are also how a service gets them.
inline constexpr char kListenVariable[] = "ANELM_GATEWAY_LISTEN";
inline constexpr char kKeyFileVariable[] = "ANELM_GATEWAY_API_KEY_FILE";
inline constexpr char kHostsVariable[] = "ANELM_GATEWAY_ALLOW_HOSTS";
inline constexpr char kOriginsVariable[] = "ANELM_GATEWAY_ALLOW_ORIGINS";

// How long replies in progress get to finish, once it is told to stop.
inline constexpr int kGatewayGraceSeconds = 30;

struct ListenAddress {
  // Takes "HOST:PORT", "[IPV6]:PORT" or a port alone. HOST is numeric, or "localhost".
  static ListenAddress Parse(std::string_view text);

  std::string host = "127.0.0.1";  // numeric, without brackets
  uint16_t port = 26356;           // 0 takes any that is free

  [[nodiscard]] bool loopback() const;
  [[nodiscard]] std::string ToString() const;
  // The same, but for 0.0.0.0 and ::, which a client on this machine reaches by loopback.
  [[nodiscard]] ListenAddress ForClients() const;
  [[nodiscard]] std::string BaseUrl() const;
};

// The key file of a user who has named none.
std::filesystem::path DefaultKeyFile();

// Whether it is spelled as an alias or a Hub model is, and so not as a path plainly is.
bool IsModelName(std::string_view name);

}  // namespace anelm_tools
