#include "daemon/worker/bundle_server.h"

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <vector>

#include "daemon/backend/coreml/pipeline.h"
#include "daemon/base/out_of_memory.h"
#include "daemon/platform/thread.h"
#include "daemon/worker/bundle_protocol.h"
#include "daemon/worker/channel.h"

namespace anelmd::worker {
namespace {

// The daemon puts these words in its error.
[[noreturn]] void GiveUp(std::string_view why) {
  fmt::print(stderr, "anelm-worker: {}\n", why);
  std::_Exit(EXIT_FAILURE);
}

absl::StatusOr<std::string> WithNoBytes(const absl::Status& status) {
  RETURN_IF_ERROR(status);
  return std::string();
}

absl::StatusOr<std::string> Perform(const coreml::Runtime& runtime, coreml::Pipeline& pipeline,
                                    const BundleRequest& request, const std::string& bytes) {
  const auto& numbers = request.numbers;
  const coreml::StateId state{numbers[0]};
  const auto role = static_cast<coreml::Role>(numbers[0]);
  const auto position = static_cast<int>(numbers[1]);
  const auto count = static_cast<int>(numbers[2]);
  switch (request.call) {
    case BundleCall::kCompile:
      return WithNoBytes(runtime.Compile(bytes.substr(0, numbers[0]), bytes.substr(numbers[0])));
    case BundleCall::kPlace: {
      ASSIGN_OR_RETURN(const AnelmMlPlacement placement, runtime.Place(bytes, FunctionOf(role)));
      return WithHeader(placement, "");
    }
    case BundleCall::kLoad:
      return WithNoBytes(pipeline.Load(role, bytes));
    case BundleCall::kAssemble:
      return WithNoBytes(pipeline.Assemble(ItemsOf<int>(bytes)));
    case BundleCall::kFeed: {
      ASSIGN_OR_RETURN(const std::vector<uint16_t> logits,
                       pipeline.Feed(state, position, ItemsOf<TokenId>(bytes),
                                     static_cast<coreml::Method>(numbers[2]), numbers[3] != 0));
      return std::string(BytesOf(std::span(logits)));
    }
    case BundleCall::kCopy:
      return WithNoBytes(pipeline.Copy(state, coreml::StateId{numbers[1]}, count));
    case BundleCall::kRead:
      return pipeline.Read(state, position, count);
    case BundleCall::kWrite:
      return WithNoBytes(pipeline.Write(state, position, bytes));
    case BundleCall::kRelease:
      pipeline.Release(state);
      return std::string();
    case BundleCall::kDropPrefill:
      pipeline.DropPrefill();
      return std::string();
  }
  GiveUp("a request is malformed");
}

void AnswerCalls(const std::string& library) {
  Channel calls(UniqueFd(kBundleCallsFd), kMaxBundleMessageBytes);
  const auto runtime =
      coreml::Runtime::Open(library.empty() ? std::nullopt : std::optional(library));
  if (!runtime.ok()) GiveUp(MessageOf(runtime.status()));
  coreml::Pipeline pipeline(*runtime);
  while (true) {
    absl::StatusOr<Channel::Message> message = calls.Receive(kNoDeadline);
    if (!message.ok()) std::_Exit(EXIT_SUCCESS);
    const std::optional<BundleRequest> request = TakeHeader<BundleRequest>(message->bytes);
    if (!request) GiveUp("a request is malformed");
    const absl::StatusOr<std::string> result =
        CatchOutOfMemory([&] { return Perform(*runtime, pipeline, *request, message->bytes); });
    BundleReply reply{.geometry = pipeline.geometry()};
    if (!result.ok()) reply.failure = 1 + static_cast<uint64_t>(ReasonOf(result.status()));
    const std::string_view bytes = result.ok() ? *result : MessageOf(result.status());
    calls.Send(WithHeader(reply, bytes), kNoDeadline).IgnoreError();
  }
}

}  // namespace

void ServeBundle(const std::string& library) {
  Channel lifeline(UniqueFd(kBundleLifelineFd), 0);
  const absl::StatusOr<Thread> thread = Thread::Start("coreml-run", [&] { AnswerCalls(library); });
  if (!thread.ok()) GiveUp(MessageOf(thread.status()));
  lifeline.Receive(kNoDeadline).IgnoreError();
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace anelmd::worker
