#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>

#include "anelm/v1/admin.grpc.pb.h"
#include "anelm/v1/inference.grpc.pb.h"
#include "anelm/v1/model.grpc.pb.h"
#include "anelm/v1/session.grpc.pb.h"
#include "google/protobuf/text_format.h"

namespace anelm::test {

template <typename Proto>
Proto Parse(const std::string& text) {
  Proto proto;
  if (!google::protobuf::TextFormat::ParseFromString(text, &proto)) {
    throw std::invalid_argument("bad text format: " + text);
  }
  return proto;
}

// A real gRPC server that remembers each kind of request, and answers as the test tells it.
// ListModels is left out, as an older daemon would leave out a newer call.
class FakeDaemon final : v1::AdminService::Service,
                         v1::InferenceService::Service,
                         v1::ModelService::Service,
                         v1::SessionService::Service {
 public:
  static constexpr int kRequestLimit = 1 << 16;

  using Context = grpc::ServerContext;
  using ReplyWriter = grpc::ServerWriter<v1::GenerateResponse>;
  using Script = std::function<grpc::Status(Context&, ReplyWriter&)>;

  explicit FakeDaemon(const std::string& socket) {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials());
    builder.SetMaxReceiveMessageSize(kRequestLimit);
    builder.RegisterService(static_cast<v1::AdminService::Service*>(this));
    builder.RegisterService(static_cast<v1::InferenceService::Service*>(this));
    builder.RegisterService(static_cast<v1::ModelService::Service*>(this));
    builder.RegisterService(static_cast<v1::SessionService::Service*>(this));
    server_ = builder.BuildAndStart();
    if (!server_) throw std::runtime_error("cannot listen on " + socket);
  }
  ~FakeDaemon() override { server_->Shutdown(std::chrono::system_clock::now()); }

  // What every call with this type of response gives, in text format.
  template <typename Response>
  void Answer(const std::string& text) {
    const std::lock_guard lock(mutex_);
    answers_[Response::descriptor()] = text;
  }

  void OnGenerate(Script script) {
    const std::lock_guard lock(mutex_);
    script_ = std::move(script);
  }

  // The last request of this type. Throws if none came.
  template <typename Request>
  Request Last() {
    const std::lock_guard lock(mutex_);
    Request request;
    request.ParseFromString(requests_.at(Request::descriptor()));
    return request;
  }

  int calls() {
    const std::lock_guard lock(mutex_);
    return calls_;
  }

  std::string last_app() {
    const std::lock_guard lock(mutex_);
    return app_;
  }

 private:
  template <typename Request, typename Response>
  grpc::Status Serve(Context* context, const Request* request, Response* response) {
    const std::lock_guard lock(mutex_);
    ++calls_;
    requests_[Request::descriptor()] = request->SerializeAsString();
    const auto app = context->client_metadata().find("anelm-app");
    const bool labelled = app != context->client_metadata().end();
    app_ = labelled ? std::string(app->second.data(), app->second.size()) : "(none)";
    *response = Parse<Response>(answers_[Response::descriptor()]);
    return grpc::Status::OK;
  }

  grpc::Status Generate(Context* context, const v1::GenerateRequest* request,
                        ReplyWriter* writer) override {
    v1::GenerateResponse response;
    Serve(context, request, &response);
    std::unique_lock lock(mutex_);
    const Script script = script_;
    lock.unlock();
    if (script) return script(*context, *writer);
    response.mutable_result();
    writer->Write(response);
    return grpc::Status::OK;
  }

  grpc::Status PullModel(Context* context, const v1::PullModelRequest* request,
                         grpc::ServerWriter<v1::PullModelResponse>* writer) override {
    v1::PullModelResponse response;
    Serve(context, request, &response);
    writer->Write(Parse<v1::PullModelResponse>(
        R"(progress { stage: STAGE_DOWNLOADING done: 5 total: 9 item: "weights" })"));
    writer->Write(response);
    return grpc::Status::OK;
  }

  grpc::Status LoadModel(Context* context, const v1::LoadModelRequest* request,
                         grpc::ServerWriter<v1::LoadModelResponse>* writer) override {
    v1::LoadModelResponse response;
    Serve(context, request, &response);
    writer->Write(Parse<v1::LoadModelResponse>("progress { stage: STAGE_LOADING }"));
    writer->Write(response);
    return grpc::Status::OK;
  }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ANELM_SERVE(Name)                                               \
  grpc::Status Name(Context* context, const v1::Name##Request* request, \
                    v1::Name##Response* response) override {            \
    return Serve(context, request, response);                           \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  ANELM_SERVE(Tokenize)
  ANELM_SERVE(Detokenize)
  ANELM_SERVE(Score)
  ANELM_SERVE(CreateSession)
  ANELM_SERVE(GetSession)
  ANELM_SERVE(ListSessions)
  ANELM_SERVE(DeleteSession)
  ANELM_SERVE(InterruptSession)
  ANELM_SERVE(GetModel)
  ANELM_SERVE(GetStatus)
  ANELM_SERVE(AppendSession)
  ANELM_SERVE(ForkSession)
  ANELM_SERVE(RewindSession)
  ANELM_SERVE(ReplaceMessages)
  ANELM_SERVE(UnloadModel)
  ANELM_SERVE(DeleteModel)
  ANELM_SERVE(SetAlias)
  ANELM_SERVE(ListAliases)
  ANELM_SERVE(DeleteAlias)
  ANELM_SERVE(ListRequests)
  ANELM_SERVE(CancelRequest)
  ANELM_SERVE(GetActivity)
  ANELM_SERVE(GetMetrics)
  ANELM_SERVE(SetLogLevel)
  ANELM_SERVE(Shutdown)
#undef ANELM_SERVE

  std::mutex mutex_;  // guards all but `server_`
  std::map<const void*, std::string> answers_;
  std::map<const void*, std::string> requests_;
  Script script_;
  int calls_ = 0;
  std::string app_;
  std::unique_ptr<grpc::Server> server_;
};

// A socket that listens, and never says a word.
class MuteServer {
 public:
  explicit MuteServer(const std::string& path) : fd_(socket(AF_UNIX, SOCK_STREAM, 0)) {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    if (bind(fd_, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
        listen(fd_, 4) != 0) {
      throw std::runtime_error("cannot listen on " + path);
    }
  }
  MuteServer(const MuteServer&) = delete;
  MuteServer& operator=(const MuteServer&) = delete;
  ~MuteServer() { close(fd_); }

  // Waits for a client, and for its first bytes or its hang-up. Then drops it, and gives the bytes.
  [[nodiscard]] std::string DropNextClient() const {
    const int client = accept(fd_, nullptr, nullptr);
    std::string bytes(64, '\0');
    bytes.resize(std::max<ssize_t>(0, read(client, bytes.data(), bytes.size())));
    close(client);
    return bytes;
  }

 private:
  int fd_;
};

}  // namespace anelm::test
