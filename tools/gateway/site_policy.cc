#include "tools/gateway/site_policy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "tools/common/errors.h"
#include "tools/common/field.h"
#include "tools/gateway/openai/api_error.h"

namespace anelm_gateway {
namespace {

using anelm_tools::Abridged;
using anelm_tools::BadInput;

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kHostCharacters = "abcdefghijklmnopqrstuvwxyz0123456789._-[]:";

std::string Lowered(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

// The port plays no part, since a tunnel or a container changes it.
std::string WithoutPort(std::string text) {
  const size_t colon = text.find_last_not_of("0123456789");
  if (colon != kNowhere && text[colon] == ':') text.resize(colon);
  return text;
}

bool Matches(std::string_view pattern, const std::string& origin) {
  if (pattern == "*") return true;
  if (pattern.ends_with("://*")) return origin.starts_with(pattern.substr(0, pattern.size() - 1));
  if (pattern.ends_with(":*")) return WithoutPort(origin) == pattern.substr(0, pattern.size() - 2);
  return origin == pattern;
}

bool IsOriginPattern(std::string_view pattern) {
  if (pattern == "*" || pattern == "null") return true;
  const size_t scheme = pattern.find("://");
  if (scheme == kNowhere || scheme == 0) return false;
  std::string_view host = pattern.substr(scheme + 3);
  if (host.ends_with(":*")) host.remove_suffix(2);
  return pattern.ends_with("://*") ||
         (!host.empty() && host.find_first_not_of(kHostCharacters) == kNowhere);
}

}  // namespace

SitePolicy::SitePolicy(const std::vector<std::string>& hosts,
                       const std::vector<std::string>& origins) {
  for (const std::string& given : hosts) {
    if (given.empty()) continue;
    hosts_.push_back(WithoutPort(Lowered(given)));
    if (hosts_.back().empty() || hosts_.back().find_first_not_of(kHostCharacters) != kNowhere) {
      throw BadInput(fmt::format(
          "--allow-host needs a name or an address such as host.docker.internal, not '{}'", given));
    }
  }
  for (const std::string& given : origins) {
    if (given.empty()) continue;
    // A browser's address bar adds the slash.
    origins_.push_back(Lowered(given.substr(0, given.size() - (given.ends_with('/') ? 1 : 0))));
    if (!IsOriginPattern(origins_.back())) {
      throw BadInput(fmt::format(
          "--allow-origin needs a scheme and a host such as http://localhost:3000, not '{}'",
          given));
    }
  }
}

void SitePolicy::CheckHost(std::string_view header) const {
  const std::string host = WithoutPort(Lowered(header));
  if (std::ranges::find(hosts_, host) != hosts_.end()) return;
  throw ApiError(403, "host_not_allowed",
                 fmt::format("the gateway does not answer to the host '{}'; use 127.0.0.1, or name "
                             "that host in its --allow-host",
                             Abridged(host)));
}

void SitePolicy::CheckOrigin(std::string_view header) const {
  const std::string origin = Lowered(header);
  // It goes back in a header of the reply.
  const bool plain = std::ranges::all_of(origin, [](char c) { return c > ' ' && c <= '~'; });
  const auto matches = [&](const std::string& pattern) { return Matches(pattern, origin); };
  if (plain && std::ranges::any_of(origins_, matches)) return;
  throw ApiError(403, "origin_not_allowed",
                 fmt::format("pages from '{}' may not use the gateway; name that origin in its "
                             "--allow-origin",
                             Abridged(origin)));
}

}  // namespace anelm_gateway
