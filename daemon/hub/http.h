#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "daemon/base/cancel.h"
#include "daemon/base/status.h"

namespace anelmd {

struct HttpResponse {
  // Why the transfer stopped short, if it did.
  enum class Fault : uint8_t {
    kNone,
    kConnection,  // refused, dropped or unresolved
    kSilence,
    kPermanent,  // another try would end the same way
  };

  std::string url;                             // after redirects; may hold a signature
  int status = 0;                              // 0 if nothing answered
  std::map<std::string, std::string> headers;  // by lower-case name
  Fault fault = Fault::kNone;
  std::string fault_text;

  [[nodiscard]] bool has_content() const { return status == 200 || status == 206; }
  // Empty if there is none.
  [[nodiscard]] std::string_view Header(const std::string& name) const;
};

struct HttpRequest {
  std::string url;
  int64_t offset = 0;  // asks for the bytes from here on
  std::chrono::milliseconds max_silence{};
  // Takes the body of a response that has content, piece by piece. An error ends the transfer.
  std::function<absl::Status(const HttpResponse&, std::string_view)> on_body;
};

// Sends GET requests and follows their redirects, reusing connections. Not thread-safe.
class HttpClient {
 public:
  // `token`, unless empty, goes to the scheme, host and port of `home` and nowhere else.
  HttpClient(const std::string& home, const std::string& token);
  ~HttpClient();

  // Fails only when cancelled or when `on_body` does: the network's faults are in the response.
  absl::StatusOr<HttpResponse> Get(const HttpRequest& request, const Cancellation& cancellation);

 private:
  absl::StatusOr<HttpResponse> GetOnce(const std::string& url, const HttpRequest& request,
                                       const Cancellation& cancellation);

  struct Connections;
  std::unique_ptr<Connections> connections_;
  std::string home_origin_;
  std::string authorization_;
};

// "https://host" with any unusual port, and no credentials. Empty unless `url` is HTTP or HTTPS.
std::string OriginOf(const std::string& url);

// Where a link that `base` holds leads. Empty if either is malformed.
std::string ResolveUrl(const std::string& base, std::string_view reference);

// Percent-encodes all but the unreserved characters and those in `keep`.
std::string EscapeForUrl(std::string_view text, std::string_view keep = "");

}  // namespace anelmd
