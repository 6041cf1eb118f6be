#include "daemon/hub/remote.h"

#include <algorithm>
#include <charconv>

#include "daemon/base/files.h"
#include "daemon/base/units.h"

namespace anelmd {
namespace {

using namespace std::chrono_literals;
using Fault = HttpResponse::Fault;

constexpr int kRetries = 5;
constexpr int kRetriesBeforeFirstAnswer = 2;
// The Hub counts requests in windows of five minutes.
constexpr std::chrono::seconds kLongestRateLimit = 5min;
constexpr int64_t kMaxPageBytes = 32 * kMiB;
constexpr int kMaxPages = 100;  // of a thousand files each
constexpr size_t kMaxQuoteBytes = 200;
constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kTokenRemedy = "HF_TOKEN or `hf auth login`";

class PageSink final : public BodySink {
 public:
  [[nodiscard]] int64_t size() const override { return std::ssize(text_); }
  [[nodiscard]] const std::string& text() const { return text_; }

  absl::Status Append(std::string_view bytes) override {
    if (size() + std::ssize(bytes) > kMaxPageBytes) {
      return Error(Reason::kHubUnavailable,
                   "the Hub's answer is over the limit of {}; check HF_ENDPOINT and any proxy",
                   FormatBytes(kMaxPageBytes));
    }
    text_ += bytes;
    return absl::OkStatus();
  }

  absl::Status Clear() override {
    text_.clear();
    return absl::OkStatus();
  }

 private:
  std::string text_;
};

// The whole number that follows the first `marker`.
std::optional<int64_t> NumberAfter(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  if (at == kNowhere) return std::nullopt;
  text.remove_prefix(at + marker.size());
  int64_t number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  if (result.ec != std::errc() || number < 0) return std::nullopt;
  return number;
}

// How long the server asks us to stay away. RateLimit reads `"api";r=0;t=55`, on any response.
std::optional<std::chrono::seconds> RequestedWait(const HttpResponse& response) {
  std::optional<int64_t> seconds;
  if (response.status == 429) seconds = NumberAfter(response.Header("ratelimit"), "t=");
  if (!seconds.has_value()) seconds = NumberAfter(response.Header("retry-after"), "");
  if (!seconds.has_value()) return std::nullopt;
  return std::chrono::seconds(*seconds);
}

// The address in `Link: <address>; rel="next"`, or "" on the last page.
std::string_view NextPage(const HttpResponse& response) {
  const std::string_view links = response.Header("link");
  const size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  if (relation == kNowhere) return "";
  const size_t start = links.rfind('<', relation) + 1;
  return links.substr(start, links.find('>', start) - start);
}

}  // namespace

absl::StatusOr<std::string> ReadToken(const HubSettings& settings) {
  // Public models need no token, so a file that cannot be read counts as none.
  const std::string text = settings.token.empty()
                               ? ReadFile(settings.token_file, 64 * kKiB).value_or("")
                               : settings.token;
  const std::string_view token = WithoutOuterSpace(WithoutByteOrderMark(text));
  if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    return Error(Reason::kModelGated,
                 "the Hugging Face token in {} holds a space, a line break or another stray "
                 "character; put the token alone there",
                 settings.token.empty() ? settings.token_file.string() : "HF_TOKEN");
  }
  return std::string(token);
}

RemoteRepo::RemoteRepo(std::string endpoint, std::string token, RepoName name,
                       const Patience& patience, const Cancellation& cancellation)
    : endpoint_(std::move(endpoint)),
      token_(std::move(token)),
      name_(std::move(name)),
      patience_(patience),
      cancellation_(cancellation),
      http_(endpoint_, token_),
      origin_(OriginOf(endpoint_)) {}

absl::StatusOr<std::string> RemoteRepo::ResolveCommit() {
  if (origin_.empty()) {
    return Error(Reason::kHubUnavailable,
                 "the Hub's address is not an HTTP or HTTPS URL; set HF_ENDPOINT for the daemon to "
                 "one such as https://huggingface.co");
  }
  const std::string url = fmt::format("{}/api/models/{}/revision/{}", endpoint_, name_.id,
                                      EscapeForUrl(name_.revision));
  PageSink page;
  RETURN_IF_ERROR(Fetch(url, std::nullopt, page).status());
  std::optional<std::string> commit = ParseCommit(page.text());
  if (!commit.has_value() || (IsSha1(name_.revision) && *commit != name_.revision)) {
    return Malformed("commit");
  }
  return *std::move(commit);
}

absl::StatusOr<Listing> RemoteRepo::ListFiles(std::string_view commit) {
  std::string url = fmt::format("{}/api/models/{}/tree/{}?recursive=true&expand=false", endpoint_,
                                name_.id, commit);
  Listing listing;
  for (int pages = 0; pages < kMaxPages; ++pages) {
    PageSink page;
    ASSIGN_OR_RETURN(const HttpResponse response, Fetch(url, std::nullopt, page));
    std::optional<Listing> files = ParseListingPage(page.text());
    if (!files.has_value()) return Malformed("list of files");
    listing.merge(*files);
    if (NextPage(response).empty()) return listing;
    url = ResolveUrl(response.url, NextPage(response));
  }
  return Error(Reason::kModelUnsupported,
               "its list of files runs past {} pages; download the model to a folder and name that",
               kMaxPages);
}

absl::Status RemoteRepo::Download(std::string_view commit, const RepoFile& file, BodySink& sink) {
  if (sink.size() == file.size) return absl::OkStatus();
  const std::string url =
      fmt::format("{}/{}/resolve/{}/{}", endpoint_, name_.id, commit, EscapeForUrl(file.path, "/"));
  return Fetch(url, file.size, sink).status();
}

absl::StatusOr<HttpResponse> RemoteRepo::Fetch(const std::string& url, std::optional<int64_t> size,
                                               BodySink& sink) {
  int64_t furthest = sink.size();
  int failures = 0;
  while (true) {
    ASSIGN_OR_RETURN(HttpResponse response, TryFetch(url, size, sink));
    answered_ = answered_ || response.status != 0;
    const bool whole = size.has_value() ? sink.size() == *size : response.fault == Fault::kNone;
    if (response.has_content() && whole) return response;

    // A bad line may drop any number of times, as long as each try gets further.
    if (size.has_value() && sink.size() > furthest) {
      furthest = sink.size();
      failures = 0;
    }
    const auto delay = RetryDelay(response, ++failures);
    if (!delay.has_value()) return Explain(response);
    patience_.wait(*delay, cancellation_);
  }
}

absl::StatusOr<HttpResponse> RemoteRepo::TryFetch(const std::string& url,
                                                  std::optional<int64_t> size, BodySink& sink) {
  if (!size.has_value()) RETURN_IF_ERROR(sink.Clear());
  HttpRequest request{.url = url,
                      .offset = sink.size(),
                      .max_silence = answered_ ? patience_.stall : patience_.first_answer};
  bool started = false;
  request.on_body = [&](const HttpResponse& response, std::string_view bytes) {
    if (!std::exchange(started, true)) {
      // 200 means that the server ignored the range.
      const std::optional<int64_t> start =
          response.status == 200 ? 0 : NumberAfter(response.Header("content-range"), "bytes ");
      if (start != sink.size()) {
        if (start != 0) return Malformed("range of bytes");
        RETURN_IF_ERROR(sink.Clear());
      }
    }
    return sink.Append(bytes);
  };
  ASSIGN_OR_RETURN(HttpResponse response, http_.Get(request, cancellation_));
  if (response.status == 416) RETURN_IF_ERROR(sink.Clear());
  return response;
}

std::optional<std::chrono::milliseconds> RemoteRepo::RetryDelay(const HttpResponse& response,
                                                                int failures) const {
  if (response.fault == Fault::kPermanent || failures > kRetries) return std::nullopt;
  if (!answered_) {
    // The machine is probably offline, and its user should hear so at once.
    if (response.fault == Fault::kSilence || failures > kRetriesBeforeFirstAnswer) {
      return std::nullopt;
    }
    return 250ms * failures;
  }
  const int status = response.status;
  // A CDN's signed link expires, and the next try gets a new one from the Hub.
  const bool expired = status == 403 && OriginOf(response.url) != origin_;
  const bool passing = status == 0 || response.has_content() || expired || status == 408 ||
                       status == 416 || status == 429 || status >= 500;
  if (!passing) return std::nullopt;
  if (const auto requested = RequestedWait(response)) {
    if (*requested > kLongestRateLimit) return std::nullopt;
    return *requested + 1s;
  }
  return std::min(1s * (1 << (failures - 1)), 8s);
}

absl::Status RemoteRepo::GatedError() const {
  return Error(Reason::kModelGated, "the repository is gated; ask for access at {}/{}, and {} {}",
               origin_, name_.id,
               token_.empty() ? "give the daemon your token with"
                              : "check that the daemon's token is that account's and may read "
                                "gated repositories: it comes from",
               kTokenRemedy);
}

absl::Status RemoteRepo::Explain(const HttpResponse& response) const {
  const int status = response.status;
  const std::string host = OriginOf(response.url);
  if (status == 0 || response.has_content() || response.fault == Fault::kPermanent) {
    return Error(Reason::kHubUnavailable,
                 "cannot {} {}: {}; check the network, any proxy and HF_ENDPOINT, then try again",
                 status == 0 ? "reach" : "download from", host,
                 response.fault_text.empty() ? "the file came short" : Quote(response.fault_text));
  }
  const std::string_view code = response.Header("x-error-code");
  const std::string_view message = response.Header("x-error-message");
  const std::string answer =
      fmt::format("HTTP {}{}{}", status, message.empty() ? "" : ": ", Quote(message));
  if (code == "GatedRepo") return GatedError();
  if (code == "RevisionNotFound") {
    return Error(Reason::kModelNotFound,
                 "the repository has no revision '{}'; pick a branch, tag or commit at {}/{}",
                 name_.revision, origin_, name_.id);
  }
  if (status == 401 && !token_.empty() && message.starts_with("Invalid credentials")) {
    return Error(Reason::kModelGated,
                 "{} rejected the daemon's token, which may have expired; replace it with {}", host,
                 kTokenRemedy);
  }
  const bool about_file = response.url.find("/api/models/") == kNowhere;
  if (code == "RepoNotFound" || (host == origin_ && status == 401) ||
      (status == 404 && !about_file)) {
    return Error(Reason::kModelNotFound,
                 "{} has no such repository{}, or it is private; check the spelling (a folder "
                 "needs an absolute path), and for a private one give the daemon a token with {}",
                 host, code.empty() && name_.revision != kDefaultRevision ? " or revision" : "",
                 kTokenRemedy);
  }
  if (status == 403 && host == origin_) {
    return Error(Reason::kPermissionDenied,
                 "{} refused access ({}); check the name, that any mirror or proxy allows this "
                 "model, and that the daemon has a token that may read it, from {}",
                 host, answer, kTokenRemedy);
  }
  if (status == 429) {
    const auto wait = RequestedWait(response);
    return Error(Reason::kHubUnavailable,
                 "{} is limiting this machine's requests; try again in {}. A token, from {}, "
                 "raises the limit",
                 host, wait.has_value() ? fmt::format("{} s", wait->count()) : "a few minutes",
                 kTokenRemedy);
  }
  return Error(Reason::kHubUnavailable, "{} answered {}; try again later", host, answer);
}

absl::Status RemoteRepo::Malformed(std::string_view what) const {
  return Error(Reason::kHubUnavailable,
               "{} did not send a valid {}; check HF_ENDPOINT, and that no proxy or sign-in page "
               "is in the way",
               origin_, what);
}

std::string RemoteRepo::Quote(std::string_view server_text) const {
  if (!token_.empty() && server_text.find(token_) != kNowhere) return "(its text is withheld)";
  std::string text(server_text.substr(0, kMaxQuoteBytes));
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

}  // namespace anelmd
