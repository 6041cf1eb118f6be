#include "daemon/worker/bundle_worker.h"

#include <poll.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "daemon/base/half.h"
#include "daemon/worker/worker_device.h"

namespace anelmd::worker {
namespace {

// The system finishes loading a function when it first runs.
constexpr int kFirstRunFactor = 4;
// A remainder may be a call for each token, so a long step gets longer.
constexpr size_t kTokensPerTimeout = 32;

template <typename... Numbers>
BundleRequest RequestFor(BundleCall call, Numbers... numbers) {
  return {call, {static_cast<uint64_t>(numbers)...}};
}

}  // namespace

absl::StatusOr<std::unique_ptr<BundleWorker>> BundleWorker::Start(BundleWorkerOptions options) {
  if (options.program.empty()) {
    ASSIGN_OR_RETURN(const std::filesystem::path executable, ThisExecutable());
    ASSIGN_OR_RETURN(options.program, FindWorker(executable));
  }
  ASSIGN_OR_RETURN(auto calls, SocketPair());
  ASSIGN_OR_RETURN(auto lifeline, SocketPair());
  ASSIGN_OR_RETURN(auto output, SocketPair());
  ASSIGN_OR_RETURN(ChildProcess child,
                   ChildProcess::Spawn(
                       options.program, {std::string(kBundleProtocol), options.library},
                       output.second.get(), std::array{calls.second.get(), lifeline.second.get()}));
  return std::unique_ptr<BundleWorker>(
      new BundleWorker(std::move(options), std::move(child), std::move(calls.first),
                       std::move(lifeline.first), std::move(output.first)));
}

BundleWorker::BundleWorker(BundleWorkerOptions options, ChildProcess child, UniqueFd calls,
                           UniqueFd lifeline, UniqueFd output)
    : options_(std::move(options)),
      child_(std::move(child)),
      calls_(std::move(calls), kMaxBundleMessageBytes),
      lifeline_(std::move(lifeline), 0),
      output_(std::move(output)) {}

absl::Status BundleWorker::Compile(const std::filesystem::path& package,
                                   const std::filesystem::path& compiled) {
  return Ask(RequestFor(BundleCall::kCompile, package.native().size()),
             package.native() + compiled.native(), options_.load_timeout)
      .status();
}

absl::StatusOr<AnelmMlPlacement> BundleWorker::Place(coreml::Role role,
                                                     const std::filesystem::path& compiled) {
  ASSIGN_OR_RETURN(const std::string reply,
                   Ask(RequestFor(BundleCall::kPlace, role), compiled.native(),
                       options_.load_timeout, sizeof(AnelmMlPlacement)));
  return ItemsOf<AnelmMlPlacement>(reply).front();
}

absl::Status BundleWorker::Load(coreml::Role role, const std::filesystem::path& compiled) {
  return Ask(RequestFor(BundleCall::kLoad, role), compiled.native(), options_.load_timeout)
      .status();
}

absl::Status BundleWorker::Assemble(std::span<const int> argmax_widths) {
  return Ask(RequestFor(BundleCall::kAssemble), BytesOf(argmax_widths),
             kFirstRunFactor * options_.run_timeout)
      .status();
}

absl::Status BundleWorker::Feed(coreml::StateId state, int position,
                                std::span<const TokenId> tokens, coreml::Method method,
                                std::vector<float>* logits) {
  int factor = static_cast<int>(CeilDiv(tokens.size(), kTokensPerTimeout));
  if (method != coreml::Method::kSingles && !std::exchange(has_prefilled_, true)) {
    factor = std::max(factor, kFirstRunFactor);
  }
  const bool wanted = logits != nullptr;
  ASSIGN_OR_RETURN(
      const std::string reply,
      Ask(RequestFor(BundleCall::kFeed, state, position, method, wanted), BytesOf(tokens),
          factor * options_.run_timeout, wanted ? geometry_.vocabulary * sizeof(uint16_t) : 0));
  if (!wanted) return absl::OkStatus();
  const std::vector<uint16_t> halves = ItemsOf<uint16_t>(reply);
  logits->resize(halves.size());
  std::ranges::transform(halves, logits->begin(), [](uint16_t half) { return HalfToFloat(half); });
  return absl::OkStatus();
}

absl::Status BundleWorker::Copy(coreml::StateId from, coreml::StateId to, int length) {
  return Ask(RequestFor(BundleCall::kCopy, from, to, length), "", options_.run_timeout).status();
}

absl::StatusOr<std::string> BundleWorker::Read(coreml::StateId state, int begin, int count) {
  return Ask(RequestFor(BundleCall::kRead, state, begin, count), "", options_.run_timeout,
             count * geometry_.position_bytes);
}

absl::Status BundleWorker::Write(coreml::StateId state, int begin, std::string_view bytes) {
  return Ask(RequestFor(BundleCall::kWrite, state, begin), bytes, options_.run_timeout).status();
}

// It can fail only by the worker's loss, which frees the state too.
void BundleWorker::Release(coreml::StateId state) {
  Ask(RequestFor(BundleCall::kRelease, state), "", options_.run_timeout).IgnoreError();
}

absl::Status BundleWorker::DropPrefill() {
  return Ask(RequestFor(BundleCall::kDropPrefill), "", options_.run_timeout).status();
}

absl::StatusOr<std::string> BundleWorker::Ask(const BundleRequest& request, std::string_view bytes,
                                              std::chrono::milliseconds limit, size_t reply_bytes) {
  RETURN_IF_ERROR(loss_);
  const Clock::time_point deadline = Clock::now() + limit;
  const absl::Status sent = calls_.Send(WithHeader(request, bytes), deadline);
  if (sent.ok()) AwaitReply(deadline);
  absl::StatusOr<Channel::Message> message =
      sent.ok() ? calls_.Receive(deadline) : absl::StatusOr<Channel::Message>(sent);
  if (absl::IsDeadlineExceeded(message.status())) {
    return Lose(fmt::format("did not answer within {:g} s and was stopped",
                            std::chrono::duration<double>(limit).count()));
  }
  if (absl::IsUnavailable(message.status())) {
    options_.on_crash();
    return Lose(child_.End());
  }
  const std::optional<BundleReply> reply =
      message.ok() ? TakeHeader<BundleReply>(message->bytes) : std::nullopt;
  if (!reply || reply->failure > 1 + static_cast<uint64_t>(Reason::kBackendFailed) ||
      (reply->failure == 0 && message->bytes.size() != reply_bytes)) {
    return Lose("sent a malformed message and was stopped");
  }
  geometry_ = reply->geometry;
  if (reply->failure == 0) return std::move(message->bytes);
  // Core ML often gives the details of a failure only on standard error.
  const std::string text = message->bytes + output_.Quote();
  output_.Clear();
  spdlog::warn("{}", text);
  return MakeError(static_cast<Reason>(reply->failure - 1), text);
}

// A worker whose output nobody read would block.
void BundleWorker::AwaitReply(Clock::time_point deadline) {
  std::array<pollfd, 2> watched = {{{.fd = calls_.fd(), .events = POLLIN, .revents = 0},
                                    {.fd = output_.fd(), .events = POLLIN, .revents = 0}}};
  while (watched[0].revents == 0) {
    const int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return;
    const int wait = static_cast<int>(std::min<int64_t>(left, INT32_MAX));
    if (poll(watched.data(), output_open_ ? 2 : 1, wait) > 0 && output_open_ &&
        watched[1].revents != 0) {
      output_open_ = output_.Drain();
    }
  }
}

// The process is reaped with this object, since one that hangs in a driver may be slow to die.
absl::Status BundleWorker::Lose(std::string_view cause) {
  Abandon();
  loss_ = Error(Reason::kBackendFailed, "Core ML's worker {}{}", cause, output_.Quote());
  spdlog::warn("{}", MessageOf(loss_));
  return loss_;
}

}  // namespace anelmd::worker
