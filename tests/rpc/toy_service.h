#pragma once

#include <fcntl.h>
#include <grpcpp/channel.h>
#include <grpcpp/create_channel_posix.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "anelm/v1/inference.grpc.pb.h"
#include "daemon/base/files.h"
#include "daemon/base/units.h"
#include "daemon/rpc/blocking_service.h"

// A service whose bodies a test supplies, and a client for it.
namespace anelmd::toy {

using anelm::v1::GenerateRequest;
using anelm::v1::GenerateResponse;
using anelm::v1::InferenceService;
using anelm::v1::TokenizeRequest;
using anelm::v1::TokenizeResponse;
using Writer = StreamWriter<GenerateResponse>;

// For what other threads bring about without a signal that a test could wait on.
inline bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

inline absl::Status AwaitCancellation(Call& call) {
  EXPECT_TRUE(Eventually([&] { return call.cancellation().cancelled(); }));
  return call.cancellation().Check();
}

inline GenerateResponse Delta(const std::string& text) {
  GenerateResponse response;
  response.mutable_delta()->set_text(text);
  return response;
}

// Returns OK, as a careless body might.
inline absl::Status WriteUntilRefused(Call& /*call*/, Writer& writer) {
  const GenerateResponse response = Delta(std::string(64 * kKiB, 'x'));
  while (writer.Write(response)) {
  }
  return absl::OkStatus();
}

// What the toy service does, and what it has done.
struct Script {
  std::function<absl::Status(Call&, TokenizeResponse&)> unary = [](Call&, TokenizeResponse&) {
    return absl::OkStatus();
  };
  std::function<absl::Status(Call&, Writer&)> stream = [](Call& call, Writer&) {
    return AwaitCancellation(call);
  };
  std::atomic<int> open_streams = 0;
  std::atomic<int> services = 0;
};

class ToyService final : public BlockingService<InferenceService> {
 public:
  ToyService(const Connection& connection, Script& script)
      : BlockingService(connection), script_(script) {
    ++script_.services;
    Serve(&ToyService::OnTokenize);
    Serve(&ToyService::OnGenerate);
  }
  ~ToyService() override { --script_.services; }

 private:
  absl::Status OnTokenize(Call& call, const TokenizeRequest&, TokenizeResponse& response) {
    return script_.unary(call, response);
  }

  absl::Status OnGenerate(Call& call, const GenerateRequest&, Writer& writer) {
    ++script_.open_streams;
    absl::Status status = script_.stream(call, writer);
    --script_.open_streams;
    return status;
  }

  Script& script_;
};

// How a call ended, as its client sees it.
struct Ending {
  Ending(const grpc::Status& status, const grpc::ClientContext& context)
      : code(status.error_code()), message(status.error_message()) {
    const auto& trailers = context.GetServerTrailingMetadata();
    if (const auto found = trailers.find("anelm-reason"); found != trailers.end()) {
      reason.assign(found->second.begin(), found->second.end());
    }
  }

  grpc::StatusCode code;
  std::string message;
  std::string reason;
};

// One connection, on a socket that the test can cut.
struct Client {
  explicit Client(UniqueFd connected) : socket(std::move(connected)) {
    fcntl(socket.get(), F_SETFL, O_NONBLOCK);
    channel = grpc::CreateInsecureChannelFromFd("toy", dup(socket.get()));
    stub = InferenceService::NewStub(channel);
  }
  ~Client() { HangUp(); }

  void HangUp() const { shutdown(socket.get(), SHUT_RDWR); }

  Ending Tokenize(const std::string& model = "", const std::string& app = "") {
    grpc::ClientContext context;
    if (!app.empty()) context.AddMetadata("anelm-app", app);
    TokenizeRequest request;
    request.set_model(model);
    return {stub->Tokenize(&context, request, &response), context};
  }

  UniqueFd socket;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<InferenceService::Stub> stub;
  TokenizeResponse response;
};

struct Stream {
  explicit Stream(Client& client, std::chrono::milliseconds deadline = std::chrono::minutes(1)) {
    context.set_deadline(std::chrono::system_clock::now() + deadline);
    reader = client.stub->Generate(&context, {});
  }

  Ending ReadToEnd() {
    while (reader->Read(&response)) {
    }
    return {reader->Finish(), context};
  }

  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReader<GenerateResponse>> reader;
  GenerateResponse response;
};

}  // namespace anelmd::toy
