#include "tools/gateway/endpoints.h"

#include <algorithm>
#include <ctime>
#include <future>
#include <utility>
#include <vector>

#include "tools/gateway/generation.h"
#include "tools/gateway/models.h"
#include "tools/gateway/openai/completion_writer.h"
#include "tools/gateway/openai/listings.h"

namespace anelm_gateway {
namespace {

using Clock = std::chrono::steady_clock;

// How long a hang-up may go unseen.
constexpr std::chrono::milliseconds kWatchInterval(50);

ApiError HungUp() { return {499, "cancelled", "the caller closed the connection"}; }

// Runs `work`, and turns the daemon's errors into the caller's.
template <typename Work>
auto Explaining(const Call& call, const std::string& model, const Work& work) {
  try {
    return work();
  } catch (const anelm::Error& error) {
    throw Explain(error, *call.app, model);
  }
}

// One chat or text completion, from its start to its last byte.
class Completion {
 public:
  Completion(CompletionRequest request, Call call)
      : request_(std::move(request)),
        call_(std::move(call)),
        writer_(request_, {anelm_tools::RandomHex(12), std::time(nullptr), request_.model}),
        results_(request_.choices()),
        generation_(call_.app->client, request_) {}

  std::string Whole() {
    while (ended_ < results_.size()) Advance();
    return writer_.Whole(results_);
  }

  // A refusal can have its HTTP status only until the stream starts, so that waits for the first
  // token, or else for as long as a stream may be silent.
  void AwaitStart() {
    const auto started = [this] { return generation_.AwaitStart(Patience()); };
    while (!Explaining(call_, request_.model, started) && !HeartbeatIsDue()) {
      if (call_.hung_up()) throw HungUp();
    }
  }

  void Stream(const Send& send) {
    try {
      while (ended_ < results_.size()) {
        std::string events = Advance();
        if (events.empty() && !HeartbeatIsDue()) continue;
        if (!send(events.empty() ? kHeartbeat : events)) return;
        last_sent_ = Clock::now();
      }
      send(writer_.Close(results_));
    } catch (const ApiError& error) {
      send(ErrorEvent(error));
    }
  }

 private:
  [[nodiscard]] std::chrono::milliseconds Patience() const {
    return std::min(kWatchInterval, call_.heartbeat);
  }

  [[nodiscard]] bool HeartbeatIsDue() const { return Clock::now() - last_sent_ >= call_.heartbeat; }

  // Takes what has come, or waits a moment for it. For a stream, gives the events to send.
  std::string Advance() {
    if (call_.hung_up()) throw HungUp();
    std::string events;
    const auto take = [this] { return generation_.Take(Patience()); };
    for (auto& [choice, news] : Explaining(call_, request_.model, take)) {
      if (auto* result = std::get_if<anelm::GenerateResult>(&news)) {
        HidePaths(result->warnings);
        if (request_.stream) events += writer_.Ending(choice, *result);
        results_[choice] = std::move(*result);
        ++ended_;
      } else if (request_.stream) {
        events += writer_.Piece(choice, std::get<anelm::Delta>(news));
      }
    }
    return events;
  }

  void HidePaths(std::vector<std::string>& warnings) const {
    if (warnings.empty()) return;
    const ModelMask mask = MaskFor(*call_.app, request_.model);
    for (std::string& warning : warnings) warning = mask.Hide(warning);
  }

  const CompletionRequest request_;
  const Call call_;
  CompletionWriter writer_;
  std::vector<anelm::GenerateResult> results_;
  size_t ended_ = 0;
  Clock::time_point last_sent_ = Clock::now();
  Generation generation_;  // last, since its threads read the request
};

std::string ModelFor(const Call& call, const std::string& asked) {
  return Explaining(call, "", [&] { return ChooseModel(*call.app, asked); });
}

Answer Complete(CompletionRequest request, const Call& call) {
  const anelm_tools::ApiKey& key = call.app->key;
  request.model = ModelFor(call, request.model);
  request.options.priority = key.priority;
  // By the digest too, so that a new key of an old name starts afresh.
  request.options.cache_scope = "gateway/" + key.name + '/' + key.sha256.substr(0, 8);
  if (key.drop_tools && request.options.tool_use.choice == anelm::ToolChoice::kAuto) {
    request.options.tool_use.drop_if_unsupported = true;
  }
  const bool stream = request.stream;
  const auto completion = std::make_shared<Completion>(std::move(request), call);
  if (!stream) return {.json = completion->Whole()};
  completion->AwaitStart();
  return {.stream = [completion](const Send& send) { completion->Stream(send); }};
}

Answer Embed(EmbeddingRequest request, const Call& call) {
  const std::string model = ModelFor(call, request.model);
  request.options.priority = call.app->key.priority;
  const anelm::CancelToken cancel;
  std::future<anelm::EmbedResult> result = std::async(std::launch::async, [&] {
    return call.app->client.Embed(model, request.inputs, request.options, {.cancel = cancel});
  });
  while (result.wait_for(kWatchInterval) != std::future_status::ready) {
    if (!call.hung_up()) continue;
    cancel.Cancel();
    throw HungUp();
  }
  return {EmbeddingsReply(Explaining(call, model, [&] { return result.get(); }), model,
                          request.base64)};
}

}  // namespace

Answer Serve(const Route& route, std::string_view body, const Call& call) {
  switch (route.endpoint) {
    case Endpoint::kChat:
      return Complete(ParseChatRequest(body), call);
    case Endpoint::kText:
      return Complete(ParseTextRequest(body), call);
    case Endpoint::kEmbeddings:
      return Embed(ParseEmbeddingRequest(body), call);
    case Endpoint::kModel: {
      const std::string model = ModelFor(call, route.model);
      return {ModelReply(Explaining(call, model, [&] { return DescribeModel(*call.app, model); }))};
    }
    case Endpoint::kModels:
      break;
  }
  return {ModelsReply(Explaining(call, "", [&] { return ListModels(*call.app); }))};
}

}  // namespace anelm_gateway
