#include "tools/common/gateway_settings.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "client/cpp/platform.h"
#include "tools/common/errors.h"

namespace anelm_tools {
namespace {

// In its usual spelling; empty if it is no address of that family.
std::string Canonical(int family, const std::string& host) {
  in6_addr address = {};
  std::array<char, INET6_ADDRSTRLEN> text = {};
  if (inet_pton(family, host.c_str(), &address) != 1) return "";
  return inet_ntop(family, &address, text.data(), text.size());
}

}  // namespace

ListenAddress ListenAddress::Parse(std::string_view text) {
  ListenAddress address;
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos) {
    const std::string host(text.substr(0, colon));
    if (host.starts_with('[') && host.ends_with(']')) {
      address.host = Canonical(AF_INET6, host.substr(1, host.size() - 2));
    } else if (host != "localhost" && !host.empty()) {
      address.host = Canonical(AF_INET, host);
    }
  }
  const std::string_view port = text.substr(colon + 1);
  const auto [end, error] = std::from_chars(port.data(), port.data() + port.size(), address.port);
  if (address.host.empty() || error != std::errc() || end != port.data() + port.size()) {
    throw BadInput(fmt::format("'{}' is no address to listen on; give one such as {} or [::1]:8080",
                               text, ListenAddress().ToString()));
  }
  return address;
}

bool ListenAddress::loopback() const { return host.starts_with("127.") || host == "::1"; }

std::string ListenAddress::ToString() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

ListenAddress ListenAddress::ForClients() const {
  if (host == "0.0.0.0") return {"127.0.0.1", port};
  return {host == "::" ? "::1" : host, port};
}

std::string ListenAddress::BaseUrl() const {
  return fmt::format("http://{}/v1", ForClients().ToString());
}

std::filesystem::path DefaultKeyFile() {
  const std::filesystem::path folder = anelm::internal::UserFolder();
  if (!folder.is_absolute()) throw BadInput("this user has no home folder; give --api-key-file");
  return folder / "gateway-keys.json";
}

bool IsModelName(std::string_view name) {
  constexpr size_t kMaxBytes = 512;
  const auto is_usual = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view("._-+:@/").find(c) != std::string_view::npos;
  };
  if (name.size() > kMaxBytes || !std::ranges::all_of(name, is_usual)) return false;
  const std::string framed = fmt::format("/{}/", name);
  return std::ranges::none_of(std::array{"//", "/./", "/../"}, [&](const char* piece) {
    return framed.find(piece) != std::string::npos;
  });
}

}  // namespace anelm_tools
