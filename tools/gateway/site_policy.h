#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace anelm_gateway {

// Keeps web pages out. Any page can send a request to a loopback port, where its Origin gives it
// away; one that points its own name at that port has that name for its Host.
class SitePolicy {
 public:
  // Loopback's own names are always allowed. An origin may end in "*" for its port, or have "*" for
  // all after its scheme, or be "*" alone. Throws anelm::Error for an entry that can match nothing.
  SitePolicy(const std::vector<std::string>& hosts, const std::vector<std::string>& origins);

  // Each takes its header's value, and throws an ApiError of 403.
  void CheckHost(std::string_view header) const;
  void CheckOrigin(std::string_view header) const;

 private:
  std::vector<std::string> hosts_ = {"localhost", "127.0.0.1", "[::1]"};
  std::vector<std::string> origins_;
};

}  // namespace anelm_gateway
