#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace anelmd::test {

// Contents by path.
using Files = std::map<std::string, std::string>;

// The name that the Hub gives a file's blob. Safetensors files count as large.
std::string BlobName(std::string_view path, std::string_view content);

// The Hub and its CDN, as two servers on loopback. It holds one repository, and lists it three
// files to a page. Small files come through a relative redirect, large ones from the CDN.
class FakeHub {
 public:
  static constexpr const char* kRepo = "acme/tiny";

  struct Request {
    bool to_cdn = false;
    std::string target;  // the path and query, as sent
    std::string authorization;
    std::string range;
  };

  // What to do in place of the usual answer.
  struct Fault {
    int status = 0;  // 0 keeps the usual status and headers
    std::map<std::string, std::string> headers;
    std::optional<std::string> body;
    bool ignore_range = false;
    std::optional<size_t> drop_after;   // bytes of the body
    std::function<void()> before_drop;  // may block, to stall the connection
  };

  FakeHub();
  ~FakeHub();

  [[nodiscard]] std::string url() const;
  [[nodiscard]] std::string cdn_url() const;

  // Moves `revision` to a new commit, and returns that.
  std::string Publish(const Files& files, const std::string& revision = "main");

  // Applies to the next `times` requests whose target holds `part`. The CDN's all hold "/cdn/",
  // and those that the Hub answers with a file's bytes hold "/resolve-cache/".
  void Inject(const std::string& part, const Fault& fault, int times = 1000);
  void Heal();

  // The requests so far whose target holds `part`.
  [[nodiscard]] std::vector<Request> Requests(std::string_view part = "") const;

 private:
  class Servers;
  std::unique_ptr<Servers> servers_;
};

}  // namespace anelmd::test
