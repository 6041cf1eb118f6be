#include "client/cpp/transport.h"

#include <fmt/core.h>
#include <grpc/grpc.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/support/channel_arguments.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <random>
#include <type_traits>
#include <utility>

#include "anelm/v1/admin.grpc.pb.h"
#include "anelm/v1/inference.grpc.pb.h"
#include "anelm/v1/model.grpc.pb.h"
#include "anelm/v1/session.grpc.pb.h"
#include "client/cpp/cancel.h"

namespace anelm::internal {
namespace {

using Admin = v1::AdminService::Stub;
using Inference = v1::InferenceService::Stub;
using Models = v1::ModelService::Stub;
using Sessions = v1::SessionService::Stub;

constexpr size_t kMaxAppBytes = 128;

// An idle daemon may exit, but no sooner than a second after its last call. A call that it would
// lose on an old connection reaches its successor on a new one.
constexpr std::chrono::milliseconds kLongestRest(500);

std::string CheckedApp(const std::string& app) {
  const auto printable = [](char c) { return c >= ' ' && c <= '~'; };
  if (app.size() > kMaxAppBytes || !std::all_of(app.begin(), app.end(), printable)) {
    throw Error(Code::kInvalidArgument, Reason::kInvalidRequest,
                fmt::format("an app's label holds up to {} printable ASCII characters; choose one "
                            "like com.example.notes",
                            kMaxAppBytes));
  }
  return app;
}

// gRPC gets a connected descriptor, not an address. So it cannot reconnect to a server that was
// never checked, go through a proxy, or read the path as a URI.
std::shared_ptr<grpc::Channel> ChannelOver(const Socket& socket) {
  // Never undone. gRPC would otherwise shut down with each last channel, perhaps on a thread of its
  // own while the program exits.
  static std::once_flag once;
  std::call_once(once, grpc_init);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // An error's message travels as a trailer, and may quote a long name.
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);
  return grpc::CreateCustomInsecureChannelFromFd("anelm", socket.Duplicate(), arguments);
}

template <typename Type, typename... Types>
constexpr bool kIsOneOf = (std::is_same_v<Type, Types> || ...);

// Whether a request that reaches the daemon twice does, and answers, as if it had come once.
template <typename Request>
bool Repeatable(const Request& /*request*/) {
  return kIsOneOf<
      Request, v1::TokenizeRequest, v1::DetokenizeRequest, v1::ScoreRequest, v1::EmbedRequest,
      v1::GetSessionRequest, v1::ListSessionsRequest, v1::ListModelsRequest, v1::GetModelRequest,
      v1::PullModelRequest, v1::LoadModelRequest, v1::SetAliasRequest, v1::ListAliasesRequest,
      v1::GetStatusRequest, v1::ListRequestsRequest, v1::GetActivityRequest, v1::GetMetricsRequest>;
}
bool Repeatable(const v1::GenerateRequest& request) {
  return request.session().empty() || !request.request_id().empty();
}
bool Repeatable(const v1::AppendSessionRequest& request) { return !request.request_id().empty(); }
bool Repeatable(const v1::RewindSessionRequest& request) {
  return !request.point().has_turns_back();
}

}  // namespace

struct Transport::Connection {
  explicit Connection(Socket connected)
      : socket(std::move(connected)), channel(ChannelOver(socket)) {}

  [[nodiscard]] bool Usable() const {
    const bool stale =
        calls == 0 && std::chrono::steady_clock::now() - last_end.load() > kLongestRest;
    return !stale && !failed && !socket.HungUp();
  }

  Socket socket;
  std::shared_ptr<grpc::Channel> channel;
  std::atomic<bool> failed = false;
  std::atomic<int> calls = 0;  // in flight
  std::atomic<std::chrono::steady_clock::time_point> last_end = std::chrono::steady_clock::now();
};

// One try of a call: its context, from its options to its outcome.
class Transport::Rpc {
 public:
  Rpc(Transport& transport, const CallOptions& options, const Retry& retry)
      : transport_(transport), timeout_(retry.timeout()) {
    if (options.cancel && options.cancel->cancelled()) throw Cancelled();
    if (timeout_) context_.set_deadline(retry.deadline());
    if (!transport.app_.empty()) context_.AddMetadata("anelm-app", transport.app_);
    if (transport.no_downloads_) context_.AddMetadata("anelm-no-downloads", "1");
    connection_ = transport.Connect();
    if (options.cancel) subscription_.emplace(*options.cancel, [this] { Cancel(); });
    ++connection_->calls;
  }
  Rpc(const Rpc&) = delete;
  Rpc& operator=(const Rpc&) = delete;
  ~Rpc() { End(); }

  // The call is no longer in flight, though a Reply may keep this object for long.
  void End() {
    if (std::exchange(ended_, true)) return;
    connection_->last_end = std::chrono::steady_clock::now();
    --connection_->calls;
  }

  grpc::ClientContext* context() { return &context_; }
  [[nodiscard]] const std::shared_ptr<grpc::Channel>& channel() const {
    return connection_->channel;
  }
  [[nodiscard]] bool cancelled() const { return cancelled_; }

  void Cancel() {
    transport_.NoteHangUp();
    cancelled_ = true;
    context_.TryCancel();
  }

  // Also retires the connection, if the failure shows that it is of no more use.
  Error Fail(const grpc::Status& status, size_t request_bytes) {
    Error error = Translate(status, request_bytes);
    if (error.reason() == Reason::kConnectionLost || error.reason() == Reason::kShuttingDown) {
      connection_->failed = true;
    }
    if (error.reason() == Reason::kDeadlineExceeded) transport_.NoteHangUp();
    return error;
  }

 private:
  [[nodiscard]] Error Translate(const grpc::Status& status, size_t request_bytes) const {
    const auto code = static_cast<Code>(status.error_code());
    const std::string detail = status.error_message();
    const auto& trailers = context_.GetServerTrailingMetadata();
    if (const auto reason = trailers.find("anelm-reason"); reason != trailers.end()) {
      return {code, std::string_view(reason->second.data(), reason->second.size()), detail};
    }
    if (cancelled_) return Cancelled();
    // The daemon keeps the deadline too, and its hang-up may arrive before our own timer fires.
    if (code == Code::kDeadlineExceeded ||
        std::chrono::system_clock::now() >= context_.deadline()) {
      return {Code::kDeadlineExceeded, Reason::kDeadlineExceeded,
              fmt::format("the daemon did not finish within {} ms; allow more time, or check that "
                          "it is not stuck",
                          timeout_.value_or(std::chrono::milliseconds(0)).count())};
    }
    if (code == Code::kResourceExhausted && detail.find("larger than max") != std::string::npos) {
      return {code, Reason::kLimitExceeded,
              fmt::format("the request has {} bytes, more than the daemon accepts ({}); send less, "
                          "or raise its setting `limits.request_bytes`",
                          request_bytes, detail)};
    }
    if (code == Code::kUnimplemented) {
      return {code, Reason::kUnimplemented,
              "the daemon lacks this call; update anelmd, and check that the socket is its own"};
    }
    if (code == Code::kUnavailable || code == Code::kCancelled || connection_->socket.HungUp()) {
      return {Code::kUnavailable, Reason::kConnectionLost,
              fmt::format("the connection to the daemon was lost ({}); check that it still runs, "
                          "and try again",
                          detail)};
    }
    return {code, Reason::kUnknown, fmt::format("the call failed: {}", detail)};
  }

  Transport& transport_;
  const std::optional<std::chrono::milliseconds> timeout_;
  std::shared_ptr<Connection> connection_;
  grpc::ClientContext context_;
  std::atomic<bool> cancelled_ = false;
  bool ended_ = false;
  std::optional<CancelState::Subscription> subscription_;  // last, since it uses the others
};

// One try of a streaming call.
template <typename Response>
class Transport::RpcStream {
 public:
  template <typename Stub, typename Start, typename Request>
  RpcStream(Transport& transport, Start Stub::* start, const Request& request,
            const CallOptions& options, const Retry& retry)
      : rpc_(transport, options, retry), request_bytes_(request.ByteSizeLong()) {
    auto stub = std::make_shared<Stub>(rpc_.channel());
    reader_ = ((*stub).*start)(rpc_.context(), request);
    stub_ = std::move(stub);
  }

  ~RpcStream() {
    if (finished_) return;
    rpc_.Cancel();
    Finish();
  }

  // False at a clean end. Throws the call's error once.
  bool Read(Response& response) {
    if (finished_) return false;
    if (!rpc_.cancelled() && reader_->Read(&response)) return true;
    const grpc::Status status = Finish();
    if (rpc_.cancelled()) throw Cancelled();
    if (!status.ok()) throw rpc_.Fail(status, request_bytes_);
    return false;
  }

 private:
  grpc::Status Finish() {
    finished_ = true;
    rpc_.End();
    // gRPC gives the status only after the last message.
    Response unread;
    while (rpc_.cancelled() && reader_->Read(&unread)) {
    }
    return reader_->Finish();
  }

  Rpc rpc_;
  const size_t request_bytes_;
  std::shared_ptr<void> stub_;
  std::unique_ptr<grpc::ClientReader<Response>> reader_;
  bool finished_ = false;
};

// Starts a stream again for as long as its reader has had nothing but progress.
template <typename Response>
class Transport::RetryingStream final : public Stream<Response> {
 public:
  template <typename Start, typename Request>
  RetryingStream(Transport& transport, Start start, const Request& request,
                 const CallOptions& options)
      : transport_(transport.shared_from_this()),
        call_(options),
        retry_(transport.RetryFor(call_.options())),
        repeatable_(Repeatable(request)),
        open_([this, start, request] {
          return std::make_unique<RpcStream<Response>>(*transport_, start, request, call_.options(),
                                                       retry_);
        }) {
    Open();
  }

  bool Read(Response& response) override {
    while (!error_) {
      try {
        if (!stream_) Open();
        if (const std::optional<bool> more = ReadOrRecover(response)) return *more;
      } catch (const Error& error) {
        error_ = error;
      }
    }
    throw Error(*error_);
  }

  void Cancel() override { call_.Cancel(); }

 private:
  void Open() {
    while (!stream_) {
      try {
        stream_ = open_();
      } catch (const Error& error) {
        transport_->Recover(retry_, error, repeatable_);
      }
    }
  }

  // Nothing if the call is to start again.
  std::optional<bool> ReadOrRecover(Response& response) {
    try {
      const bool more = stream_->Read(response);
      if (!response.has_progress()) delivered_ = true;
      return more;
    } catch (const Error& error) {
      stream_.reset();
      if (delivered_) throw;
      transport_->Recover(retry_, error, repeatable_);
      return std::nullopt;
    }
  }

  const std::shared_ptr<Transport> transport_;
  const CancellableCall call_;
  Retry retry_;
  const bool repeatable_;
  const std::function<std::unique_ptr<RpcStream<Response>>()> open_;
  std::unique_ptr<RpcStream<Response>> stream_;
  bool delivered_ = false;
  std::optional<Error> error_;
};

Transport::Transport(const ClientOptions& options)
    : search_(PlanSearch(options.socket)),
      app_(CheckedApp(options.app)),
      no_downloads_(options.no_downloads),
      timeout_(options.timeout),
      reconnect_timeout_(options.reconnect_timeout) {}

std::string Transport::NewRequestId() const {
  if (reconnect_timeout_.count() <= 0) return {};
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

Retry Transport::RetryFor(const CallOptions& options) const {
  return {reconnect_timeout_, options.timeout ? options.timeout : timeout_, options.cancel};
}

void Transport::Recover(Retry& retry, const Error& error, bool repeatable) {
  std::unique_lock lock(mutex_);
  const Retry::History history = history_;
  lock.unlock();
  retry.Recover(error, repeatable, history);
}

void Transport::NoteHangUp() {
  const std::lock_guard lock(mutex_);
  history_.hung_up_at = Retry::Clock::now();
}

std::shared_ptr<Transport::Connection> Transport::Connect() {
  const std::lock_guard connecting(connecting_);
  if (!connection_ || !connection_->Usable()) {
    if (connection_) {
      const std::lock_guard lock(mutex_);
      history_.absent_since = Retry::Clock::now();
    }
    connection_.reset();
    connection_ = std::make_shared<Connection>(Socket::Connect(search_));
  }
  return connection_;
}

template <typename Response, typename Stub, typename Method, typename Request>
Response Transport::Unary(Method Stub::* method, const Request& request,
                          const CallOptions& options) {
  for (Retry retry = RetryFor(options);;) {
    try {
      Rpc rpc(*this, options, retry);
      Stub stub(rpc.channel());
      Response response;
      const grpc::Status status = (stub.*method)(rpc.context(), request, &response);
      if (!status.ok()) throw rpc.Fail(status, request.ByteSizeLong());
      return response;
    } catch (const Error& error) {
      Recover(retry, error, Repeatable(request));
    }
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ANELM_DEFINE_STREAM(Service, Name)                                                      \
  std::unique_ptr<Stream<v1::Name##Response>> Transport::Open(const v1::Name##Request& request, \
                                                              const CallOptions& options) {     \
    return std::make_unique<RetryingStream<v1::Name##Response>>(*this, &Service::Name, request, \
                                                                options);                       \
  }
#define ANELM_DEFINE_UNARY(Service, Name)                               \
  v1::Name##Response Transport::Call(const v1::Name##Request& request,  \
                                     const CallOptions& options) {      \
    return Unary<v1::Name##Response>(&Service::Name, request, options); \
  }
// NOLINTEND(bugprone-macro-parentheses)
ANELM_STREAMING_CALLS(ANELM_DEFINE_STREAM)
ANELM_UNARY_CALLS(ANELM_DEFINE_UNARY)

}  // namespace anelm::internal
