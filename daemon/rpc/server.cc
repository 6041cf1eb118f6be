#include "daemon/rpc/server.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <exception>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "daemon/hub/patience.h"
#include "daemon/platform/socket_watcher.h"
#include "daemon/platform/thread.h"
#include "daemon/rpc/call_runner.h"
#include "daemon/rpc/connection_server.h"
#include "daemon/rpc/elastic_pool.h"
#include "daemon/rpc/idle_timer.h"
#include "daemon/rpc/rights.h"

namespace anelmd {
namespace {

using Clock = std::chrono::steady_clock;
using Interest = SocketWatcher::Interest;
using std::chrono::milliseconds;

// What every HTTP/2 client sends first.
constexpr std::string_view kPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

// HTTP/2's GOAWAY with no error and the highest stream id: begin no more calls on this connection,
// though any already on their way will be served.
constexpr std::array<uint8_t, 17> kGoAway = {0,    0,    8,    7,    0, 0, 0, 0, 0,
                                             0x7F, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0};

constexpr milliseconds kAcceptRetry(50);
constexpr milliseconds kStopGrace(500);
constexpr milliseconds kLinger(500);

// An accepted connection and all that serves it.
struct Link {
  Connection connection;
  Clock::time_point probation_end;
  UniqueFd socket;  // ours to watch, so gRPC's closing of its copy cannot free the number
  UniqueFd grpc_copy;
  std::unique_ptr<ConnectionServer> server;  // null until the preface has come
};

class AcceptingServer final : public Server {
 public:
  AcceptingServer(std::unique_ptr<ListeningSocket> listener, const ServerOptions& options,
                  ServiceFactory factory, SocketWatcher watcher)
      : options_(options),
        factory_(std::move(factory)),
        pool_(options.idle_thread_time),
        admission_(options.limits),
        runner_(admission_, pool_),
        listener_(std::move(listener)),
        watcher_(std::move(watcher)) {
    if (const auto& idle = options.idle_exit)
      idle_timer_.emplace(idle->after, idle->linger, Clock::now());
  }

  ~AcceptingServer() override { Stop(); }

  absl::Status Begin() {
    ASSIGN_OR_RETURN(idle_server_, ConnectionServer::StartIdle());
    RETURN_IF_ERROR(watcher_.Watch(listener_->fd(), Interest::kInputOrHangUp));
    ASSIGN_OR_RETURN(thread_, Thread::Start("anelm-accept", [this] { Loop(); }));
    return absl::OkStatus();
  }

  void Drain(milliseconds grace, const Cancellation& hurry) override {
    draining_ = true;
    watcher_.Wake();
    const bool busy = runner_.Counts().in_flight > 0;
    runner_.Drain(grace, hurry);
    // A gRPC client that writes to a closed socket drops what it has yet to read there, which may
    // be the end of a reply.
    if (busy && grace.count() > 0) SleepUnlessCancelled(kLinger, hurry);
  }

  void Stop() override {
    if (stopping_.exchange(true)) return;
    watcher_.Wake();
    thread_.Join();
    listener_.reset();
    runner_.Stop(kStopGrace);
    while (!links_.empty()) Close(links_.begin()->first);
    pool_.Drain();
  }

 private:
  void Loop() {
    while (!stopping_) {
      for (const SocketWatcher::Event& event : watcher_.Wait(TimeToNextDuty())) {
        if (listener_ && event.socket == listener_->fd()) {
          if (!next_accept_) next_accept_ = Clock::now();
        } else if (event.hung_up) {
          Close(event.socket);
        } else {
          ServeIfGreeted(event.socket);
        }
      }
      CloseOverdue();
      if (draining_) CloseListener();
      // One to a turn, so that a flood of connections cannot starve the rest.
      if (next_accept_ && *next_accept_ <= Clock::now()) TryToAccept();
      if (idle_timer_ && idle_timer_->IsDue(Clock::now(), !links_.empty())) ConsiderExit();
    }
  }

  void CloseListener() {
    if (listener_) watcher_.Forget(listener_->fd());
    listener_.reset();
    next_accept_.reset();
    idle_timer_.reset();
  }

  // On the accepting thread, so that no connection is accepted between the decision and the close.
  void ConsiderExit() {
    const Clock::time_point last_use =
        options_.idle_exit->needed() ? Clock::now() : std::max(last_arrival_, runner_.LastUse());
    const IdleTimer::Step step = idle_timer_->Next(Clock::now(), last_use, !links_.empty());
    if (step == IdleTimer::Step::kDismissClients) {
      runner_.IfUnusedSince(last_use, [this] { DismissClients(); });
    } else if (step == IdleTimer::Step::kExit && runner_.CloseIfUnusedSince(last_use)) {
      CloseListener();
      options_.idle_exit->done();
    }
  }

  // gRPC sends this frame only as it shuts down, and then drops the calls that cross it. So we
  // write it ourselves, while no call is in flight whose frames it could split.
  void DismissClients() {
    for (const auto& [socket, link] : links_) {
      if (link->server) send(socket, kGoAway.data(), kGoAway.size(), 0);
    }
  }

  [[nodiscard]] bool OnProbation(const Link& link) const {
    return !link.server || admission_.IsSpare(link.connection.id);
  }

  [[nodiscard]] std::optional<milliseconds> TimeToNextDuty() const {
    std::optional<Clock::time_point> next = next_accept_;
    const auto consider = [&next](Clock::time_point time) {
      next = std::min(next.value_or(time), time);
    };
    if (idle_timer_) consider(idle_timer_->due());
    for (const auto& [socket, link] : links_) {
      if (OnProbation(*link)) consider(link->probation_end);
    }
    if (!next) return std::nullopt;
    return std::chrono::ceil<milliseconds>(*next - Clock::now());
  }

  void TryToAccept() {
    const absl::Status status = AcceptOne();
    if (!status.ok()) {
      if (!accept_failing_) spdlog::warn("{}; new clients must wait", MessageOf(status));
      next_accept_ = Clock::now() + kAcceptRetry;
    }
    accept_failing_ = !status.ok();
  }

  absl::Status AcceptOne() {
    // The second descriptor is claimed first, so that a shortage leaves the client in the queue.
    UniqueFd copy(fcntl(listener_->fd(), F_DUPFD_CLOEXEC, 0));
    if (!copy.valid()) {
      return Error(Reason::kIoFailed, "cannot accept a connection: {}", ErrnoText(errno));
    }
    ASSIGN_OR_RETURN(UniqueFd socket, listener_->Accept());
    if (!socket.valid()) {
      next_accept_.reset();
      return absl::OkStatus();
    }
    if (dup2(socket.get(), copy.get()) < 0 || fcntl(copy.get(), F_SETFD, FD_CLOEXEC) != 0) {
      return Error(Reason::kIoFailed, "cannot keep a connection: {}", ErrnoText(errno));
    }
    absl::StatusOr<Peer> peer = IdentifyPeer(socket.get());
    if (!peer.ok()) {
      spdlog::debug("{}", MessageOf(peer.status()));  // it has most likely gone already
      return absl::OkStatus();
    }
    return Keep(*peer, std::move(socket), std::move(copy));
  }

  absl::Status Keep(const Peer& peer, UniqueFd socket, UniqueFd copy) {
    last_arrival_ = Clock::now();
    const int key = socket.get();
    // NOLINTNEXTLINE(modernize-make-unique): it cannot pass on the inner braces.
    links_[key].reset(new Link{{++last_id_, peer, ProgramOf(peer), runner_},
                               last_arrival_ + options_.probation,
                               std::move(socket),
                               std::move(copy)});
    absl::Status status = watcher_.Watch(key, Interest::kInputOrHangUp);
    if (!status.ok() || !admission_.Connect(last_id_, links_[key]->connection.program)) Close(key);
    return status;
  }

  // gRPC puts no time limit on the greeting of a socket that it is handed, so we await it here.
  void ServeIfGreeted(int socket) {
    Link& link = *links_.at(socket);
    if (link.server) return;
    std::array<char, kPreface.size()> start = {};
    const ssize_t count = recv(socket, start.data(), start.size(), MSG_PEEK);
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0 || !kPreface.starts_with(std::string_view(start.data(), count))) {
      spdlog::debug("closing a connection from uid={} that is not gRPC", link.connection.peer.uid);
      Close(socket);
    } else if (std::cmp_equal(count, kPreface.size())) {
      if (const absl::Status status = Serve(link); !status.ok()) {
        spdlog::error("cannot serve a connection: {}", MessageOf(status));
        Close(socket);
      }
    }
  }

  absl::Status Serve(Link& link) {
    last_arrival_ = Clock::now();
    RETURN_IF_ERROR(watcher_.Watch(link.socket.get(), Interest::kHangUp));
    try {
      ASSIGN_OR_RETURN(link.server,
                       ConnectionServer::Start(std::move(link.grpc_copy), link.connection, factory_,
                                               options_.limits));
    } catch (const std::exception& error) {
      return MakeError(Reason::kInternal, error.what());
    }
    return absl::OkStatus();
  }

  void CloseOverdue() {
    const Clock::time_point now = Clock::now();
    for (auto entry = links_.begin(); entry != links_.end();) {
      const auto& [socket, link] = *entry++;
      if (link->probation_end <= now && OnProbation(*link)) Close(socket);
    }
  }

  void Close(int socket) {
    std::unique_ptr<Link> link = std::move(links_.extract(socket).mapped());
    watcher_.Forget(socket);
    // Fails any write that waits for the client, which gRPC's own shutdown would wait for.
    shutdown(socket, SHUT_RDWR);
    admission_.Disconnect(link->connection.id);
    if (!link->server) return;
    // Destroying the server waits for its calls, and one slow call must not hold up other clients.
    Link* doomed = link.release();
    if (!pool_.Run([doomed] { delete doomed; }).ok()) delete doomed;
  }

  const ServerOptions options_;
  const ServiceFactory factory_;
  std::unique_ptr<ConnectionServer> idle_server_;
  ElasticPool pool_;
  Admission admission_;
  CallRunner runner_;
  std::atomic<bool> draining_ = false;
  std::atomic<bool> stopping_ = false;
  Thread thread_;

  // These belong to `thread_` while it runs.
  std::unique_ptr<ListeningSocket> listener_;
  SocketWatcher watcher_;
  std::map<int, std::unique_ptr<Link>> links_;    // by socket
  std::optional<Clock::time_point> next_accept_;  // set while a client may be in the queue
  bool accept_failing_ = false;
  uint64_t last_id_ = 0;
  Clock::time_point last_arrival_;
  std::optional<IdleTimer> idle_timer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(std::unique_ptr<ListeningSocket> socket,
                                                      const ServerOptions& options,
                                                      ServiceFactory factory) {
  ASSIGN_OR_RETURN(SocketWatcher watcher, SocketWatcher::Create());
  auto server = std::make_unique<AcceptingServer>(std::move(socket), options, std::move(factory),
                                                  std::move(watcher));
  RETURN_IF_ERROR(server->Begin());
  return server;
}

}  // namespace anelmd
