#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "anelm/reply.h"
#include "tools/common/json.h"
#include "tools/gateway/openai/api_error.h"
#include "tools/gateway/openai/requests.h"

namespace anelm_gateway {

// What every object of one reply repeats.
struct ReplyHead {
  std::string id;  // without its kind's prefix
  int64_t created = 0;
  std::string model;
};

// A comment, which clients skip. Continue would take ": ping" for the end of the stream.
inline constexpr std::string_view kHeartbeat = ": keep-alive\n\n";

// Ends a stream that has failed.
std::string ErrorEvent(const ApiError& error);

// Writes the reply to one request, whole or as server-sent events. `request` must outlive it.
// `results` has one for each choice.
class CompletionWriter {
 public:
  CompletionWriter(const CompletionRequest& request, ReplyHead head);

  [[nodiscard]] std::string Whole(const std::vector<anelm::GenerateResult>& results) const;

  // These give events, or nothing if there is nothing to tell. Each choice has its pieces and then
  // its ending, and choices may interleave.
  std::string Piece(size_t choice, const anelm::Delta& delta);
  std::string Ending(size_t choice, const anelm::GenerateResult& result);
  [[nodiscard]] std::string Close(const std::vector<anelm::GenerateResult>& results) const;

 private:
  using Json = anelm_tools::Json;

  struct Streamed {
    bool opened = false;
    int64_t characters = 0;  // of its tokens so far
  };

  [[nodiscard]] bool chat() const { return request_.kind == CompletionRequest::Kind::kChat; }
  [[nodiscard]] std::string EchoOf(size_t choice) const;
  [[nodiscard]] Json Envelope(Json choices) const;
  [[nodiscard]] Json Choice(size_t choice, Json content, Json logprobs, Json finish_reason) const;
  [[nodiscard]] Json Logprobs(const std::vector<anelm::Logprobs>& places, int64_t& offset) const;
  [[nodiscard]] Json Usage(const std::vector<anelm::GenerateResult>& results) const;
  std::string Open(size_t choice);

  const CompletionRequest& request_;
  const ReplyHead head_;
  std::vector<Streamed> streamed_;
};

}  // namespace anelm_gateway
