#include "daemon/worker/server.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "daemon/backend/ane/device/e5rt_device.h"
#include "daemon/platform/thread.h"
#include "daemon/worker/channel.h"
#include "daemon/worker/protocol.h"
#include "daemon/worker/shared_staging.h"

namespace anelmd::worker {
namespace {

// SIGALRM ends a worker that hangs while nothing is watching the control socket.
constexpr unsigned kOpenSeconds = 30;
constexpr unsigned kCloseSeconds = 2;

// The daemon puts these words in its error.
[[noreturn]] void Quit(std::string_view why) {
  fmt::print(stderr, "anelm-worker: {}\n", why);
  std::_Exit(EXIT_FAILURE);
}

// A failure means that the daemon has gone, which the main thread is about to find.
template <typename Reply>
void Answer(Channel& channel, const Reply& reply) {
  channel.Send(Encode(reply), kNoDeadline).IgnoreError();
}

template <typename Request>
Request DecodeOrQuit(std::string_view bytes) {
  std::optional<Request> request = Decode<Request>(bytes);
  if (!request) Quit("a request is malformed");
  return *std::move(request);
}

Thread StartOrQuit(const char* name, std::function<void()> body) {
  absl::StatusOr<Thread> thread = Thread::Start(name, std::move(body));
  if (!thread.ok()) Quit(MessageOf(thread.status()));
  return *std::move(thread);
}

// Loads and dispatches each have a thread. The main thread never enters the runtime, so it sees
// the daemon go however the other two are stuck.
class Server {
 public:
  Server(ane::Device& device, Channel& control, Channel& runs)
      : device_(device), control_(control), runs_(runs) {}

  void Serve() {
    const Thread runner = StartOrQuit("ane-run", [this] { ServeRuns(); });
    while (true) {
      const absl::StatusOr<Channel::Message> message = control_.Receive(kNoDeadline);
      if (!message.ok()) break;
      std::visit([this](const auto& request) { this->Handle(request); },
                 DecodeOrQuit<ControlRequest>(message->bytes));
    }
    if (loading_ || running_) std::_Exit(EXIT_SUCCESS);
    alarm(kCloseSeconds);
    runs_.Shut();
  }

 private:
  void Handle(const LoadRequest& request) {
    if (loading_.exchange(true)) Quit("two loads overlap");
    loader_.Join();
    cancellation_ = std::make_unique<Cancellation>();
    loader_ = StartOrQuit("ane-load", [this, request] {
      const absl::StatusOr<ane::LoadedProgram> program = device_.Load(request.spec, *cancellation_);
      loading_ = false;
      Answer(control_, LoadReply{program.status(), program.value_or(ane::LoadedProgram())});
    });
  }

  void Handle(const CancelLoadRequest& /*request*/) {
    if (cancellation_ != nullptr) cancellation_->Cancel();
  }

  void Handle(const UnloadRequest& request) { device_.Unload(request.program); }

  void Handle(const UnmapRequest& request) {
    std::unique_lock lock(staging_mutex_);
    const auto entry = stagings_.extract(request.staging);
    lock.unlock();  // before the unmapping, which a dispatch should not wait for
  }

  void ServeRuns() {
    while (true) {
      absl::StatusOr<Channel::Message> message = runs_.Receive(kNoDeadline);
      if (!message.ok()) return;
      running_ = true;
      const absl::Status status =
          Run(DecodeOrQuit<RunRequest>(message->bytes), std::move(message->attached));
      running_ = false;
      Answer(runs_, RunReply{status});
    }
  }

  absl::Status Run(const RunRequest& request, UniqueFd attached) {
    std::unique_lock lock(staging_mutex_);
    std::shared_ptr<SharedStaging>& entry = stagings_[request.staging];
    if (entry == nullptr) {
      ASSIGN_OR_RETURN(auto memory, SharedMemory::Map(std::move(attached), request.staging_bytes));
      entry = std::make_shared<SharedStaging>(request.staging, std::move(memory));
    }
    const std::shared_ptr<SharedStaging> staging = entry;
    lock.unlock();
    return device_.Run(request.dispatch, *staging);
  }

  ane::Device& device_;
  Channel& control_;
  Channel& runs_;

  std::mutex staging_mutex_;
  std::map<uint64_t, std::shared_ptr<SharedStaging>> stagings_;

  std::atomic<bool> loading_ = false;
  std::atomic<bool> running_ = false;
  std::unique_ptr<Cancellation> cancellation_;
  Thread loader_;
};

}  // namespace

void Serve(const std::filesystem::path& library, uint64_t first_id, int program_budget) {
  // The daemon takes the closing of this socket for the worker's end, so the original stays open
  // until the runtime's exit handlers have run.
  fcntl(kControlFd, F_SETFD, FD_CLOEXEC);
  Channel control(UniqueFd(dup(kControlFd)), kMaxRequestBytes);
  Channel runs(UniqueFd(kRunFd), kMaxRequestBytes);

  alarm(kOpenSeconds);
  const absl::StatusOr<std::unique_ptr<ane::Device>> device =
      ane::OpenE5rtDevice(library, first_id, program_budget);
  alarm(0);
  Answer(control, Greeting{device.status(), device.ok() ? (*device)->info() : ane::DeviceInfo()});
  if (device.ok()) Server(**device, control, runs).Serve();
}

}  // namespace anelmd::worker
