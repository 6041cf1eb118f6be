#include <gmock/gmock.h>
#include <grpcpp/impl/client_unary_call.h>
#include <spdlog/sinks/ringbuffer_sink.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <fstream>
#include <stdexcept>

#include "daemon/rpc/server.h"
#include "grpc/health/v1/health.pb.h"
#include "tests/rpc/toy_service.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::toy {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using test::Must;
using testing::HasSubstr;

constexpr std::string_view kPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

class TransportTest : public testing::Test {
 protected:
  void Start() {
    std::signal(SIGPIPE, SIG_IGN);
    const auto factory = [this](const Connection& connection) {
      std::vector<std::unique_ptr<grpc::Service>> services;
      services.push_back(std::make_unique<ToyService>(connection, script_));
      return services;
    };
    server_ = Must(Server::Start(Must(ListeningSocket::Open(path_)), options_, factory));
  }

  [[nodiscard]] UniqueFd Connect(UniqueFd fd = UniqueFd(socket(AF_UNIX, SOCK_STREAM, 0))) const {
    sockaddr_un address = {};
    address.sun_family = AF_UNIX;
    path_.native().copy(address.sun_path, kMaxSocketPathBytes);
    EXPECT_EQ(connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
    return fd;
  }

  [[nodiscard]] UniqueFd Send(std::string_view bytes) const {
    UniqueFd fd = Connect();
    EXPECT_TRUE(test::IsOk(WriteAll(fd.get(), bytes, path_)));
    return fd;
  }

  static bool GetsClosed(const UniqueFd& fd) {
    return Eventually([&] {
      char byte = 0;
      const ssize_t count = recv(fd.get(), &byte, 1, MSG_DONTWAIT);
      return count == 0 || (count < 0 && errno == ECONNRESET);
    });
  }

  bool StreamsBecome(int count) {
    return Eventually([&] { return script_.open_streams == count; });
  }

  test::TempDir folder_;
  fs::path path_ = folder_.path() / "a.sock";
  ServerOptions options_;
  Script script_;
  std::unique_ptr<Server> server_;
};

// Takes over the default logger while it lives.
class LogCapture {
 public:
  LogCapture() {
    spdlog::set_default_logger(std::make_shared<spdlog::logger>("capture", sink_));
    spdlog::set_level(spdlog::level::trace);
  }
  ~LogCapture() {
    spdlog::set_default_logger(previous_);
    spdlog::set_level(spdlog::level::info);
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    for (const std::string& line : sink_->last_formatted()) text += line;
    return text;
  }

 private:
  std::shared_ptr<spdlog::logger> previous_ = spdlog::default_logger();
  std::shared_ptr<spdlog::sinks::ringbuffer_sink_mt> sink_ =
      std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(100);
};

TEST_F(TransportTest, ACallKnowsItsPeerAndItsApp) {
  script_.unary = [](Call& call, TokenizeResponse& response) {
    response.set_text(fmt::format("{} {} {} '{}'", call.peer().uid, call.peer().pid,
                                  call.peer().executable.filename().string(), call.app()));
    return absl::OkStatus();
  };
  Start();
  Client client(Connect());
  client.Tokenize();
  EXPECT_EQ(client.response.text(), fmt::format("{} {} rpc_test ''", geteuid(), getpid()));
  client.Tokenize("", "My Notes");
  EXPECT_THAT(client.response.text(), testing::EndsWith("'My Notes'"));
  EXPECT_EQ(client.Tokenize("", std::string(129, 'a')).reason, "INVALID_REQUEST");
}

TEST_F(TransportTest, AnswersHealthChecks) {
  Start();
  const Client client(Connect());
  grpc::ClientContext context;
  grpc::health::v1::HealthCheckResponse response;
  const grpc::Status status = grpc::internal::BlockingUnaryCall(
      client.channel.get(), {"/grpc.health.v1.Health/Check", grpc::internal::RpcMethod::NORMAL_RPC},
      &context, grpc::health::v1::HealthCheckRequest(), &response);
  EXPECT_TRUE(status.ok()) << status.error_message();
  EXPECT_EQ(response.status(), grpc::health::v1::HealthCheckResponse::SERVING);
}

TEST_F(TransportTest, AStreamArrivesInOrderBeforeItsStatus) {
  script_.stream = [](Call&, Writer& writer) {
    for (int i = 0; i < 500; ++i) EXPECT_TRUE(writer.Write(Delta(std::to_string(i))));
    return Error(Reason::kContextOverflow, "full");
  };
  Start();
  Client client(Connect());
  Stream stream(client);
  for (int i = 0; i < 500; ++i) {
    ASSERT_TRUE(stream.reader->Read(&stream.response));
    ASSERT_EQ(stream.response.delta().text(), std::to_string(i));
  }
  const Ending ending = stream.ReadToEnd();
  EXPECT_EQ(ending.code, grpc::OUT_OF_RANGE);
  EXPECT_EQ(ending.reason, "CONTEXT_OVERFLOW");
  EXPECT_EQ(ending.message, "full");
}

TEST_F(TransportTest, AHugeMalformedMessageReachesTheClientAndNotTheLog) {
  const LogCapture log;
  script_.unary = [](Call&, TokenizeResponse&) {
    return Error(Reason::kTemplateRejected, "secret {}; remedy", std::string(100000, '\xFF'));
  };
  Start();
  const Ending ending = Client(Connect()).Tokenize();
  server_->Stop();
  EXPECT_EQ(ending.reason, "TEMPLATE_REJECTED");
  EXPECT_THAT(ending.message, testing::StartsWith("secret \uFFFD"));
  EXPECT_THAT(ending.message, testing::EndsWith("\uFFFD; remedy"));
  EXPECT_THAT(log.text(), testing::ContainsRegex("Tokenize uid=[0-9]+ .* ms TEMPLATE_REJECTED"));
  EXPECT_THAT(log.text(), testing::Not(HasSubstr("secret")));
}

TEST_F(TransportTest, AnExceptionFailsOnlyItsCall) {
  script_.unary = [](Call& call, TokenizeResponse&) {
    if (call.app() == "greedy") throw std::bad_alloc();
    if (call.app() == "buggy") throw std::out_of_range("index 7");
    return absl::OkStatus();
  };
  Start();
  Client client(Connect());
  EXPECT_EQ(client.Tokenize("", "greedy").reason, "OUT_OF_MEMORY");
  EXPECT_EQ(client.Tokenize("", "buggy").reason, "INTERNAL");
  EXPECT_EQ(client.Tokenize().code, grpc::OK);
}

TEST_F(TransportTest, ACancelADeadlineOrAHangUpEndsABodyThatWaitsOrWrites) {
  Start();
  for (const auto& body : {script_.stream, {WriteUntilRefused}}) {
    script_.stream = body;
    Client client(Connect());
    Stream cancelled(client);
    ASSERT_TRUE(StreamsBecome(1));
    cancelled.context.TryCancel();
    ASSERT_TRUE(StreamsBecome(0));

    EXPECT_NE(Stream(client, 50ms).ReadToEnd().code, grpc::OK);
    ASSERT_TRUE(StreamsBecome(0));

    const Stream abandoned(client);
    ASSERT_TRUE(StreamsBecome(1));
    client.HangUp();
    ASSERT_TRUE(Eventually([&] { return script_.services == 0; }));
    EXPECT_EQ(script_.open_streams, 0);
  }
}

TEST_F(TransportTest, AReaderThatStallsPausesOnlyItsOwnStream) {
  constexpr int kMessages = 1024;  // 64 MiB in all
  std::atomic<int> written = 0;
  script_.stream = [&](Call&, Writer& writer) {
    const GenerateResponse response = Delta(std::string(64 * kKiB, 'x'));
    while (written < kMessages && writer.Write(response)) ++written;
    return absl::OkStatus();
  };
  Start();
  Client client(Connect());
  Stream stalled(client);
  ASSERT_TRUE(StreamsBecome(1));
  for (int i = 0; i < 100; ++i) ASSERT_EQ(client.Tokenize().code, grpc::OK);
  EXPECT_LT(written, kMessages);
  EXPECT_EQ(stalled.ReadToEnd().code, grpc::OK);
  EXPECT_EQ(written, kMessages);
}

TEST_F(TransportTest, OffersToAReaderThatStallsAreDroppedAndTheLastWordStillComes) {
  std::atomic<bool> all_offered = false;
  script_.stream = [&](Call&, Writer& writer) {
    const GenerateResponse response = Delta(std::string(kMiB, 'x'));
    for (int i = 0; i < 64; ++i) writer.Offer(response);
    all_offered = true;
    return writer.Write(Delta("end")) ? absl::OkStatus() : absl::DataLossError("lost");
  };
  Start();
  Client client(Connect());
  Stream stalled(client);
  EXPECT_TRUE(Eventually([&] { return all_offered.load(); }));
  EXPECT_EQ(stalled.ReadToEnd().code, grpc::OK);
}

TEST_F(TransportTest, ABodyThatIgnoresAHangUpDelaysNoOtherConnection) {
  std::atomic<bool> released = false;
  script_.stream = [&](Call&, Writer&) {
    Eventually([&] { return released.load(); });
    return absl::OkStatus();
  };
  Start();
  Client slow(Connect());
  const Stream stream(slow);
  ASSERT_TRUE(StreamsBecome(1));
  slow.HangUp();
  EXPECT_EQ(Client(Connect()).Tokenize().code, grpc::OK);
  EXPECT_TRUE(Eventually([&] { return script_.services == 1; }));
  EXPECT_EQ(script_.open_streams, 1);
  released = true;
  server_->Stop();
}

TEST_F(TransportTest, ARequestOverTheLimitIsRefused) {
  options_.limits.request_bytes = 5 * kMiB;  // above gRPC's own default
  Start();
  Client client(Connect());
  EXPECT_EQ(client.Tokenize(std::string(5 * kMiB, 'x')).code, grpc::RESOURCE_EXHAUSTED);
  EXPECT_EQ(client.Tokenize(std::string(5 * kMiB - 100, 'x')).code, grpc::OK);
}

TEST_F(TransportTest, TheLimitOnCallsSpansAUsersConnections) {
  options_.limits.calls_per_user = 2;
  Start();
  Client first(Connect());
  Client second(Connect());
  const Stream kept(first);
  Stream dropped(second);
  ASSERT_TRUE(StreamsBecome(2));
  const Ending refusal = first.Tokenize();
  EXPECT_EQ(refusal.reason, "LIMIT_EXCEEDED");
  EXPECT_THAT(refusal.message, HasSubstr("limits.calls_per_user"));
  EXPECT_EQ(Stream(first).ReadToEnd().reason, "LIMIT_EXCEEDED");

  dropped.context.TryCancel();
  ASSERT_TRUE(Eventually([&] { return first.Tokenize().code == grpc::OK; }));
  for (int i = 0; i < 100; ++i) ASSERT_EQ(first.Tokenize().code, grpc::OK);
}

TEST_F(TransportTest, AConnectionOverTheLimitIsToldWhyAndServedOnceThereIsRoom) {
  options_.limits.connections_per_user = 1;
  options_.probation = 1h;
  Start();
  const Client first(Connect());
  Client second(Connect());
  const Ending refusal = second.Tokenize();
  EXPECT_EQ(refusal.reason, "LIMIT_EXCEEDED");
  EXPECT_THAT(refusal.message, HasSubstr("limits.connections_per_user"));

  std::vector<UniqueFd> crowd(20);
  for (UniqueFd& fd : crowd) fd = Connect();
  EXPECT_TRUE(GetsClosed(crowd.back()));

  first.HangUp();
  EXPECT_TRUE(Eventually([&] { return second.Tokenize().code == grpc::OK; }));
}

TEST_F(TransportTest, ASilentOrSurplusConnectionIsClosedButAnIdleOneIsKept) {
  options_.limits.connections_per_user = 1;
  options_.probation = 300ms;
  Start();
  Client idle(Connect());
  ASSERT_EQ(idle.Tokenize().code, grpc::OK);
  EXPECT_TRUE(GetsClosed(Send(kPreface)));
  EXPECT_EQ(idle.Tokenize().code, grpc::OK);
  idle.HangUp();
  EXPECT_TRUE(GetsClosed(Connect()));
  EXPECT_TRUE(GetsClosed(Send(kPreface.substr(0, 10))));
}

TEST_F(TransportTest, AClientOfAnotherProtocolIsClosedAtOnce) {
  options_.probation = 1h;
  Start();
  EXPECT_TRUE(GetsClosed(Send("GET / HTTP/1.1\r\n\r\n")));
  EXPECT_TRUE(GetsClosed(Send(std::string(kPreface) + std::string(100, '\xFF'))));
}

TEST_F(TransportTest, StopTellsOpenStreamsWhyAndRemovesTheSocket) {
  std::atomic<int> begun = 0;
  script_.stream = [&](Call& call, Writer& writer) {
    const bool careless = begun++ == 1;
    const absl::Status cancelled = AwaitCancellation(call);
    return careless ? WriteUntilRefused(call, writer) : cancelled;
  };
  Start();
  Client client(Connect());
  Stream waiting(client);
  Stream careless(client);
  ASSERT_TRUE(StreamsBecome(2));
  server_->Stop();
  EXPECT_EQ(script_.services, 0);
  EXPECT_FALSE(fs::exists(path_));
  for (Stream* stream : {&waiting, &careless}) {
    const Ending ending = stream->ReadToEnd();
    EXPECT_EQ(ending.code, grpc::UNAVAILABLE);
    EXPECT_EQ(ending.reason, "SHUTTING_DOWN");
  }
}

TEST_F(TransportTest, DrainLetsAReplyFinishAndThenLeavesItsClientTimeToReadIt) {
  std::atomic<std::chrono::steady_clock::time_point> written;
  script_.stream = [&](Call&, Writer& writer) {
    EXPECT_TRUE(Eventually([&] { return !fs::exists(path_); }));
    std::this_thread::sleep_for(100ms);
    EXPECT_TRUE(writer.Write(Delta("last")));
    written = std::chrono::steady_clock::now();
    return absl::OkStatus();
  };
  Start();
  Client client(Connect());
  Stream stream(client);
  ASSERT_TRUE(StreamsBecome(1));
  server_->Drain(1min, Cancellation());
  EXPECT_GE(std::chrono::steady_clock::now() - written.load(), 500ms);
  EXPECT_EQ(stream.ReadToEnd().code, grpc::OK);
  EXPECT_EQ(stream.response.delta().text(), "last");
}

// The HTTP/2 bytes of a Generate call whose client allows a reply of any length.
std::string RawGenerateCall() {
  using namespace std::string_literals;
  const auto frame = [](char type, char flags, char stream, const std::string& payload) {
    return std::string{0, 0, static_cast<char>(payload.size()), type, flags, 0, 0, 0, stream} +
           payload;
  };
  const auto header = [](const std::string& name, const std::string& value) {
    return "\0"s + static_cast<char>(name.size()) + name + static_cast<char>(value.size()) + value;
  };
  const std::string headers = header(":method", "POST") + header(":scheme", "http") +
                              header(":path", "/anelm.v1.InferenceService/Generate") +
                              header(":authority", "toy") + header("te", "trailers") +
                              header("content-type", "application/grpc");
  const std::string gibibyte = "\x40\0\0\0"s;
  return std::string(kPreface) + frame(4, 0, 0, "\0\4"s + gibibyte)  // SETTINGS: the first window
         + frame(8, 0, 0, gibibyte)                                  // WINDOW_UPDATE
         + frame(1, 4, 1, headers)                                   // HEADERS
         + frame(0, 1, 1, std::string(5, '\0'));                     // DATA: an empty request
}

TEST_F(TransportTest, StopDoesNotWaitForClientsThatAreSuspendedOrSilent) {
  script_.stream = [](Call&, Writer& writer) {
    EXPECT_FALSE(writer.Write(Delta(std::string(16 * kMiB, 'x'))));  // more than a socket holds
    return absl::OkStatus();
  };
  Start();
  const UniqueFd silent = Connect();
  const UniqueFd greeted = Send(kPreface);
  const UniqueFd suspended = Send(RawGenerateCall());
  ASSERT_TRUE(Eventually([&] {
    std::array<char, 4 * kKiB> reply = {};
    return recv(suspended.get(), reply.data(), reply.size(), MSG_PEEK | MSG_DONTWAIT) == 4 * kKiB;
  }));
  const auto start = std::chrono::steady_clock::now();
  server_.reset();
  EXPECT_LT(std::chrono::steady_clock::now() - start, 5s);
}

TEST_F(TransportTest, AClientThatComesWhenFilesRunOutIsServedOnceThereAreSome) {
  const LogCapture log;
  Start();
  Client early(Connect());
  ASSERT_EQ(early.Tokenize().code, grpc::OK);
  UniqueFd late(socket(AF_UNIX, SOCK_STREAM, 0));

  rlimit usual = {};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit low = {.rlim_cur = 128, .rlim_max = usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
  std::vector<UniqueFd> hoard;
  while (hoard.emplace_back(dup(late.get())).valid()) {
  }
  late = Connect(std::move(late));
  EXPECT_TRUE(Eventually([&] { return log.text().find("Too many open") != std::string::npos; }));
  hoard.clear();
  setrlimit(RLIMIT_NOFILE, &usual);

  EXPECT_EQ(Client(std::move(late)).Tokenize().code, grpc::OK);
  EXPECT_EQ(early.Tokenize().code, grpc::OK);
  server_->Stop();
}

TEST_F(TransportTest, ConnectionsCutAtEveryStageLeaveNoDescriptorOrThread) {
  if (!fs::exists("/proc/self/task")) GTEST_SKIP() << "needs Linux's /proc";
  const auto count = [](const char* folder) {
    return std::distance(fs::directory_iterator(folder), {});
  };
  const auto sockets = [] {
    return std::ranges::count_if(fs::directory_iterator("/proc/self/fd"), [](const auto& entry) {
      std::error_code closed;
      return entry.is_socket(closed);
    });
  };
  options_.idle_thread_time = 10ms;
  script_.stream = WriteUntilRefused;
  Start();
  const auto sockets_before = sockets();
  const auto files_before = count("/proc/self/fd");
  const auto threads_before = count("/proc/self/task");
  for (int round = 0; round < 60; ++round) {
    Connect().Reset();
    Send(kPreface.substr(0, 10)).Reset();
    Send(kPreface).Reset();
    Client client(Connect());
    ASSERT_EQ(client.Tokenize().code, grpc::OK);
    Stream stream(client);
    if (round % 2 == 0) stream.reader->Read(&stream.response);
    client.HangUp();
    stream.ReadToEnd();
  }
  EXPECT_TRUE(Eventually([&] { return script_.services == 0 && sockets() == sockets_before; }));
  // gRPC adds shared threads and their wake-up descriptors as it needs them, though never one for
  // each round.
  EXPECT_TRUE(Eventually([&] { return count("/proc/self/fd") < files_before + 30; }));
  EXPECT_TRUE(Eventually([&] { return count("/proc/self/task") < threads_before + 30; }));
  EXPECT_TRUE(Eventually([] {
    return std::ranges::none_of(fs::directory_iterator("/proc/self/task"), [](const auto& task) {
      std::string name;
      std::ifstream(task.path() / "comm") >> name;
      return name == "anelm-call";
    });
  }));
}

}  // namespace
}  // namespace anelmd::toy
