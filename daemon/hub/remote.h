#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/base/cancel.h"
#include "daemon/base/status.h"
#include "daemon/config/settings.h"
#include "daemon/hub/http.h"
#include "daemon/hub/listing.h"
#include "daemon/hub/names.h"
#include "daemon/hub/patience.h"

namespace anelmd {

// Where a response's bytes go.
class BodySink {
 public:
  virtual ~BodySink() = default;

  [[nodiscard]] virtual int64_t size() const = 0;
  virtual absl::Status Append(std::string_view bytes) = 0;
  virtual absl::Status Clear() = 0;
};

// The token to send, or "" for none. A failure's message does not hold it.
absl::StatusOr<std::string> ReadToken(const HubSettings& settings);

// One repository on the Hub, for the length of one pull. Calls block, try again after faults that
// may pass, and explain the rest. Not thread-safe. `patience` and `cancellation` must outlive it.
class RemoteRepo {
 public:
  RemoteRepo(std::string endpoint, std::string token, RepoName name, const Patience& patience,
             const Cancellation& cancellation);

  // The commit that the revision stands for now.
  absl::StatusOr<std::string> ResolveCommit();

  absl::StatusOr<Listing> ListFiles(std::string_view commit);

  // Brings `sink` up to the file's size, going on from what it holds if the server allows.
  absl::Status Download(std::string_view commit, const RepoFile& file, BodySink& sink);

  [[nodiscard]] absl::Status GatedError() const;

 private:
  // Resumes if `size` is known. Otherwise every try starts afresh.
  absl::StatusOr<HttpResponse> Fetch(const std::string& url, std::optional<int64_t> size,
                                     BodySink& sink);
  absl::StatusOr<HttpResponse> TryFetch(const std::string& url, std::optional<int64_t> size,
                                        BodySink& sink);

  // How long to wait after that many failures in a row. Nothing if it is time to give up.
  [[nodiscard]] std::optional<std::chrono::milliseconds> RetryDelay(const HttpResponse& response,
                                                                    int failures) const;
  [[nodiscard]] absl::Status Explain(const HttpResponse& response) const;
  [[nodiscard]] absl::Status Malformed(std::string_view what) const;
  [[nodiscard]] std::string Quote(std::string_view server_text) const;

  std::string endpoint_;
  std::string token_;
  RepoName name_;
  const Patience& patience_;
  const Cancellation& cancellation_;
  HttpClient http_;
  std::string origin_;  // the endpoint as messages may show it
  bool answered_ = false;
};

}  // namespace anelmd
