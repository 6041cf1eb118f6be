#include "daemon/hub/http.h"

#include <curl/curl.h>

#include <array>
#include <cstdlib>

#include "daemon/base/units.h"
#include "daemon/base/version.h"
#include "daemon/hub/names.h"
#include "daemon/hub/patience.h"

namespace anelmd {
namespace {

using Clock = std::chrono::steady_clock;
using Fault = HttpResponse::Fault;

constexpr int kMaxRedirects = 10;
// What is read of an error page or of headers. Reading a short page keeps the connection usable.
constexpr int64_t kMaxOverheadBytes = kMiB;
constexpr long kBufferBytes = 256 * kKiB;

template <auto Free>
struct Deleter {
  template <typename T>
  void operator()(T* handle) const {
    Free(handle);
  }
};
using Url = std::unique_ptr<CURLU, Deleter<curl_url_cleanup>>;
using HeaderList = std::unique_ptr<curl_slist, Deleter<curl_slist_free_all>>;

std::string LowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

Url ParseUrl(const std::string& text) {
  Url url(curl_url());
  if (curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK) return nullptr;
  return url;
}

std::string PartOf(const Url& url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (url == nullptr || curl_url_get(url.get(), part, &text, flags) != CURLUE_OK) return "";
  const std::unique_ptr<char, Deleter<curl_free>> owner(text);
  return text;
}

bool IsLoopback(const std::string& url) {
  const std::string host = LowerCase(PartOf(ParseUrl(url), CURLUPART_HOST));
  return host == "localhost" || host == "127.0.0.1" || host == "[::1]";
}

// libcurl itself reads none of these.
const char* CertificateFile() {
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return nullptr;
}

// One request and its response.
struct Transfer {
  const HttpRequest& request;
  HttpResponse response;
  absl::Status body_status;
  int64_t overhead_bytes = 0;
  Clock::time_point last_heard = Clock::now();
};

size_t OnHeader(char* data, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  transfer.last_heard = Clock::now();
  const std::string_view line(data, size);
  if (line.starts_with("HTTP/")) {
    transfer.response.headers.clear();
    const std::string code(line.substr(line.find(' ') + 1, 3));
    transfer.response.status = static_cast<int>(std::strtol(code.c_str(), nullptr, 10));
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    std::string& value = transfer.response.headers[LowerCase(line.substr(0, colon))];
    if (!value.empty()) value += ", ";
    value += WithoutOuterSpace(line.substr(colon + 1));
  }
  transfer.overhead_bytes += static_cast<int64_t>(size);
  return transfer.overhead_bytes <= kMaxOverheadBytes ? size : 0;
}

size_t OnBody(char* data, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (transfer.response.has_content()) {
    transfer.body_status.Update(transfer.request.on_body(transfer.response, {data, size}));
  } else {
    transfer.overhead_bytes += static_cast<int64_t>(size);
  }
  transfer.last_heard = Clock::now();
  return transfer.body_status.ok() && transfer.overhead_bytes <= kMaxOverheadBytes ? size : 0;
}

HttpResponse WithFault(HttpResponse response, Fault fault, std::string text) {
  response.fault = fault;
  response.fault_text = std::move(text);
  return response;
}

HttpResponse WithResult(HttpResponse response, CURLcode code, std::string_view detail) {
  if (code == CURLE_OK) return response;
  if (detail.empty()) detail = curl_easy_strerror(code);
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    return WithFault(std::move(response), Fault::kPermanent,
                     fmt::format("{} (SSL_CERT_FILE names the certificates to trust)", detail));
  }
  return WithFault(std::move(response), Fault::kConnection, std::string(detail));
}

}  // namespace

struct HttpClient::Connections {
  std::unique_ptr<CURLM, Deleter<curl_multi_cleanup>> pool{curl_multi_init()};
};

std::string_view HttpResponse::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

HttpClient::HttpClient(const std::string& home, const std::string& token) {
  static const CURLcode kInitialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  ANELM_CHECK(kInitialised == CURLE_OK);
  connections_ = std::make_unique<Connections>();
  home_origin_ = OriginOf(home);
  if (!token.empty()) authorization_ = "Authorization: Bearer " + token;
}

HttpClient::~HttpClient() = default;

absl::StatusOr<HttpResponse> HttpClient::Get(const HttpRequest& request,
                                             const Cancellation& cancellation) {
  std::string url = request.url;
  for (int redirects = 0;; ++redirects) {
    ASSIGN_OR_RETURN(HttpResponse response, GetOnce(url, request, cancellation));
    const std::string_view location = response.Header("location");
    if (response.status / 100 != 3 || location.empty()) return response;
    std::string next = ResolveUrl(url, location);
    const std::string origin = OriginOf(next);
    if (origin.empty() || (OriginOf(url).starts_with("https:") && origin.starts_with("http:"))) {
      return WithFault(std::move(response), Fault::kPermanent, "it redirects to an unsafe address");
    }
    if (redirects == kMaxRedirects) {
      return WithFault(std::move(response), Fault::kPermanent, "it redirects without end");
    }
    url = std::move(next);
  }
}

absl::StatusOr<HttpResponse> HttpClient::GetOnce(const std::string& url, const HttpRequest& request,
                                                 const Cancellation& cancellation) {
  RETURN_IF_ERROR(cancellation.Check());
  Transfer transfer{.request = request, .response = {.url = url}};
  std::array<char, CURL_ERROR_SIZE> detail = {};
  const HeaderList headers(curl_slist_append(nullptr, "Accept-Encoding: identity"));
  const std::unique_ptr<CURL, Deleter<curl_easy_cleanup>> handle(curl_easy_init());
  CURL* const easy = handle.get();
  CURLM* const pool = connections_->pool.get();
  if (OriginOf(url).empty()) {
    return WithFault(transfer.response, Fault::kPermanent, "its address is not HTTP or HTTPS");
  }
  if (headers == nullptr || easy == nullptr || pool == nullptr) {
    return WithResult(transfer.response, CURLE_FAILED_INIT, "");
  }

  if (!authorization_.empty() && OriginOf(url) == home_origin_) {
    curl_slist_append(headers.get(), authorization_.c_str());
  }
  curl_easy_setopt(easy, CURLOPT_URL, url.c_str());
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(easy, CURLOPT_USERAGENT, fmt::format("anelm/{}", Version()).c_str());
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, OnHeader);
  curl_easy_setopt(easy, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, &transfer);
#if LIBCURL_VERSION_NUM >= 0x075700
  // Otherwise giving up would wait for a name look-up that hangs.
  curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
  if (request.offset > 0) {
    curl_easy_setopt(easy, CURLOPT_RANGE, fmt::format("{}-", request.offset).c_str());
  }
  if (const char* file = CertificateFile()) curl_easy_setopt(easy, CURLOPT_CAINFO, file);
  if (IsLoopback(url)) curl_easy_setopt(easy, CURLOPT_PROXY, "");

  // The multi interface lets us look at the cancellation while the network is silent.
  CURLcode result = CURLE_FAILED_INIT;
  bool silent = false;
  int running = 0;
  curl_multi_add_handle(pool, easy);
  while (curl_multi_perform(pool, &running) == CURLM_OK && running > 0) {
    silent = Clock::now() - transfer.last_heard > request.max_silence;
    if (silent || cancellation.cancelled()) break;
    curl_multi_poll(pool, nullptr, 0, static_cast<int>(kCancelPollInterval.count()), nullptr);
  }
  int queued = 0;
  if (const CURLMsg* done = curl_multi_info_read(pool, &queued)) result = done->data.result;
  curl_multi_remove_handle(pool, easy);

  RETURN_IF_ERROR(cancellation.Check());
  RETURN_IF_ERROR(transfer.body_status);
  if (silent) {
    return WithFault(std::move(transfer.response), Fault::kSilence,
                     fmt::format("nothing came for {:g} s",
                                 std::chrono::duration<double>(request.max_silence).count()));
  }
  return WithResult(std::move(transfer.response), result, detail.data());
}

std::string OriginOf(const std::string& url) {
  const Url parsed = ParseUrl(url);
  const std::string scheme = PartOf(parsed, CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return "";
  const std::string port = PartOf(parsed, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  return fmt::format("{}://{}{}{}", scheme, LowerCase(PartOf(parsed, CURLUPART_HOST)),
                     port.empty() ? "" : ":", port);
}

std::string ResolveUrl(const std::string& base, std::string_view reference) {
  const Url url = ParseUrl(base);
  if (url == nullptr ||
      curl_url_set(url.get(), CURLUPART_URL, std::string(reference).c_str(), 0) != CURLUE_OK) {
    return "";
  }
  return PartOf(url, CURLUPART_URL);
}

std::string EscapeForUrl(std::string_view text, std::string_view keep) {
  constexpr std::string_view kUnreserved =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
  std::string escaped;
  for (const char c : text) {
    if (kUnreserved.find(c) != std::string_view::npos || keep.find(c) != std::string_view::npos) {
      escaped += c;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

}  // namespace anelmd
