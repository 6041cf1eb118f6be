#include "daemon/worker/worker_process.h"

#include <poll.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

namespace anelmd::worker {
namespace {

using ane::Fault;

// An id's upper half is its generation, which tells a lost id from a wrong one.
constexpr int kGenerationShift = 32;

// For what takes a healthy worker no time: passing a control message, exiting, dying.
constexpr std::chrono::seconds kPromptly(5);

constexpr const char* kNonsense = "sent a malformed message and was stopped";

template <typename Id>
uint64_t GenerationOf(Id id) {
  return static_cast<uint64_t>(id) >> kGenerationShift;
}

std::string TookTooLong(std::string_view task, std::chrono::milliseconds limit) {
  return fmt::format("did not {} within {:g} s and was stopped", task,
                     std::chrono::duration<double>(limit).count());
}

std::string Threw(const absl::Status& status) {
  return fmt::format("was stopped after {}", MessageOf(status));
}

absl::Status StartError(std::string_view cause) {
  return Error(
      Reason::kBackendFailed,
      "cannot start the Neural Engine's worker ({}); reinstall anelm, or use --backend cpu", cause);
}

}  // namespace

absl::StatusOr<std::shared_ptr<WorkerProcess>> WorkerProcess::Start(
    const WorkerOptions& options, uint64_t generation, const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(auto control, SocketPair());
  ASSIGN_OR_RETURN(auto runs, SocketPair());
  ASSIGN_OR_RETURN(auto output, SocketPair());
  absl::StatusOr<ChildProcess> child = ChildProcess::Spawn(
      options.program,
      {std::string(kProtocol), options.library.string(),
       std::to_string(generation << kGenerationShift), std::to_string(options.program_budget)},
      output.second.get(), std::array{control.second.get(), runs.second.get()});
  if (!child.ok()) return StartError(MessageOf(child.status()));
  for (UniqueFd* theirs : {&control.second, &runs.second, &output.second}) theirs->Reset();

  std::shared_ptr<WorkerProcess> worker(
      new WorkerProcess(options, generation, *std::move(child), std::move(control.first),
                        std::move(runs.first), std::move(output.first)));
  absl::StatusOr<Thread> watcher = Thread::Start("ane-watch", [w = worker.get()] { w->Watch(); });
  if (!watcher.ok()) {
    worker->reaped_ = true;  // by the child's destructor
    return watcher.status();
  }
  worker->watcher_ = *std::move(watcher);

  worker->AwaitReply(cancellation);
  std::unique_lock lock(worker->mutex_);
  const std::optional<absl::Status> greeting = worker->greeting_;
  lock.unlock();
  if (greeting && greeting->ok()) return worker;
  worker->Lose("");
  RETURN_IF_ERROR(cancellation.Check());
  if (greeting) return *greeting;
  return StartError("it " + worker->DescribeLoss());
}

WorkerProcess::WorkerProcess(WorkerOptions options, uint64_t generation, ChildProcess child,
                             UniqueFd control, UniqueFd runs, UniqueFd output)
    : options_(std::move(options)),
      generation_(generation),
      child_(std::move(child)),
      control_(std::move(control), kMaxReplyBytes),
      runs_(std::move(runs), kMaxReplyBytes),
      output_(std::move(output)),
      reply_deadline_(Clock::now() + options_.start_timeout) {}

WorkerProcess::~WorkerProcess() {
  {
    const std::lock_guard lock(mutex_);
    dismissed_ = true;
  }
  control_.FinishSending();
  AwaitReaping();
  Lose("");
  watcher_.Join();
}

ane::DeviceInfo WorkerProcess::info() const {
  const std::lock_guard lock(mutex_);
  ane::DeviceInfo info = info_;
  info.programs_loaded = lost_at_ ? 0 : static_cast<int>(programs_.size());
  return info;
}

bool WorkerProcess::lost() const {
  const std::lock_guard lock(mutex_);
  return lost_at_.has_value();
}

Clock::time_point WorkerProcess::lost_at() const {
  const std::lock_guard lock(mutex_);
  return *lost_at_;
}

std::optional<Clock::time_point> WorkerProcess::compile_failed_at() const {
  const std::lock_guard lock(mutex_);
  return compile_failed_at_;
}

absl::Status WorkerProcess::AwaitAbandonedLoad(const Cancellation& cancellation) {
  AwaitReply(cancellation);
  return cancellation.Check();
}

absl::StatusOr<ane::LoadedProgram> WorkerProcess::Load(const ane::ProgramSpec& spec,
                                                       const Cancellation& cancellation) {
  std::unique_lock lock(mutex_);
  if (!lost_at_) output_.Clear();
  awaited_ = Awaited::kLoad;
  reply_deadline_ = Clock::now() + options_.load_timeout;
  awaited_buffers_.clear();
  for (const ane::PortBinding& port : spec.ports) awaited_buffers_.insert(port.buffer);
  lock.unlock();

  Tell(LoadRequest{spec});
  AwaitReply(cancellation);

  lock.lock();
  std::optional<LoadReply> reply = std::exchange(load_reply_, std::nullopt);
  const bool lost = lost_at_.has_value();
  if (!reply && !lost) awaited_ = Awaited::kAbandonedLoad;
  lock.unlock();
  if (lost) return LossError();
  if (!reply) {
    Tell(CancelLoadRequest{});
    return cancellation.Check();
  }
  if (!reply->status.ok()) return WithOutput(reply->status);
  reply->program.generation = generation_;
  return std::move(reply->program);
}

void WorkerProcess::Unload(ane::ProgramId program) {
  // One lock over both steps, so that a load which sees the slot free is sent after this.
  const std::lock_guard turn(tell_mutex_);
  std::unique_lock lock(mutex_);
  if (programs_.erase(program) == 0) return;
  IndexBuffers();
  lock.unlock();
  TellInTurn(UnloadRequest{program});
}

absl::Status WorkerProcess::Run(const ane::Dispatch& dispatch, const SharedStaging& staging) {
  const std::string request = Encode(RunRequest{staging.id(), staging.memory().size(), dispatch});
  if (request.size() > kMaxRequestBytes) {
    return Error(Reason::kInternal, "a dispatch takes {} to describe, and the limit is {}",
                 FormatBytes(std::ssize(request)), FormatBytes(kMaxRequestBytes));
  }
  const std::lock_guard turn(run_mutex_);
  std::unique_lock lock(mutex_);
  if (lost_at_) {
    lock.unlock();
    return LossError();
  }
  RETURN_IF_ERROR(CheckIds(dispatch));
  const bool first = std::ranges::any_of(
      dispatch.programs, [this](ane::ProgramId id) { return !programs_.at(id).has_run; });
  const int attached = stagings_[staging.id()] ? -1 : staging.memory().fd();
  lock.unlock();

  const auto limit = first ? options_.first_run_timeout : options_.run_timeout;
  ASSIGN_OR_RETURN(const RunReply reply, Exchange(request, attached, limit));
  if (!reply.status.ok()) return WithOutput(reply.status);

  lock.lock();
  stagings_[staging.id()] = true;
  for (const ane::ProgramId id : dispatch.programs) {
    if (const auto entry = programs_.find(id); entry != programs_.end()) {
      entry->second.has_run = true;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<RunReply> WorkerProcess::Exchange(std::string_view request, int attached,
                                                 std::chrono::milliseconds limit) {
  const Clock::time_point deadline = Clock::now() + limit;
  const absl::Status sent = runs_.Send(request, deadline, attached);
  const absl::StatusOr<Channel::Message> message =
      sent.ok() ? runs_.Receive(deadline) : absl::StatusOr<Channel::Message>(sent);
  const std::optional<RunReply> reply =
      message.ok() ? Decode<RunReply>(message->bytes) : std::nullopt;
  if (absl::IsDeadlineExceeded(message.status())) {
    Lose(TookTooLong("finish a dispatch", limit));
  } else if (absl::IsUnavailable(message.status())) {
    Lose("");
  } else if (!reply) {
    Lose(kNonsense);
  } else if (ane::FaultOf(reply->status) == Fault::kThrew) {
    Lose(Threw(reply->status));
  } else {
    return *reply;
  }
  return LossError();
}

void WorkerProcess::Unmap(uint64_t staging) {
  std::unique_lock lock(mutex_);
  if (stagings_.erase(staging) == 0) return;
  lock.unlock();
  Tell(UnmapRequest{staging});
}

void WorkerProcess::Watch() {
  std::array<pollfd, 2> watched = {{{.fd = output_.fd(), .events = POLLIN, .revents = 0},
                                    {.fd = control_.fd(), .events = POLLIN, .revents = 0}}};
  while (!lost()) {
    if (poll(watched.data(), watched.size(), -1) <= 0) continue;
    if (watched[0].revents != 0 && !output_.Drain()) watched[0].fd = -1;
    if (watched[1].revents == 0) continue;
    const absl::StatusOr<Channel::Message> message = control_.Receive(Clock::now() + kPromptly);
    if (absl::IsUnavailable(message.status())) {
      Lose("");
    } else if (!message.ok() || !Accept(message->bytes)) {
      Lose(kNonsense);
    }
  }
  const std::string ending = child_.End();
  const std::lock_guard lock(mutex_);
  if (cause_.empty()) cause_ = ending;
  // A failure to start is its caller's to report.
  if (!dismissed_ && greeting_ && greeting_->ok()) {
    spdlog::warn("the Neural Engine's worker {}{}", cause_, output_.Quote());
  }
  reaped_ = true;
  changed_.notify_all();
}

bool WorkerProcess::Accept(std::string_view message) {
  std::unique_lock lock(mutex_);
  if (awaited_ == Awaited::kGreeting) {
    const std::optional<Greeting> greeting = Decode<Greeting>(message);
    if (!greeting) return false;
    greeting_ = greeting->status;
    info_ = greeting->info;
  } else {
    std::optional<LoadReply> reply = Decode<LoadReply>(message);
    if (awaited_ == Awaited::kNothing || !reply) return false;
    const bool loaded = reply->status.ok();
    if (loaded && !IsAnswer(reply->program)) return false;
    const Fault fault = ane::FaultOf(reply->status);
    if (fault == Fault::kThrew) {
      lock.unlock();
      Lose(Threw(reply->status));
      return true;
    }
    if (fault == Fault::kCompileFailed) compile_failed_at_ = Clock::now();
    if (awaited_ == Awaited::kLoad) {
      if (loaded) programs_[reply->program.id].buffers = reply->program.buffers;
      IndexBuffers();
      load_reply_ = std::move(reply);
    } else if (loaded) {
      lock.unlock();
      Tell(UnloadRequest{reply->program.id});
      lock.lock();
    }
  }
  awaited_ = Awaited::kNothing;
  changed_.notify_all();
  return true;
}

void WorkerProcess::AwaitReply(const Cancellation& cancellation) {
  const OnCancel wake(cancellation, [this] {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  });
  std::unique_lock lock(mutex_);
  const bool in_time = changed_.wait_until(lock, reply_deadline_, [&] {
    return awaited_ == Awaited::kNothing || lost_at_ || cancellation.cancelled();
  });
  const bool starting = awaited_ == Awaited::kGreeting;
  lock.unlock();
  if (in_time) return;
  Lose(starting ? TookTooLong("start", options_.start_timeout)
                : TookTooLong("finish a compile", options_.load_timeout));
}

void WorkerProcess::AwaitReaping() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kPromptly, [this] { return reaped_; });
}

void WorkerProcess::Tell(const ControlRequest& request) {
  const std::lock_guard turn(tell_mutex_);
  TellInTurn(request);
}

void WorkerProcess::TellInTurn(const ControlRequest& request) {
  const absl::Status sent = control_.Send(Encode(request), Clock::now() + kPromptly);
  if (sent.ok()) return;
  Lose(absl::IsDeadlineExceeded(sent) ? TookTooLong("take a request", kPromptly) : "");
}

void WorkerProcess::Lose(std::string cause) {
  const std::lock_guard lock(mutex_);
  if (lost_at_) return;
  lost_at_ = Clock::now();
  cause_ = std::move(cause);
  if (awaited_ == Awaited::kLoad || awaited_ == Awaited::kAbandonedLoad) {
    compile_failed_at_ = lost_at_;
  }
  // This wakes a dispatch, and the watching thread, which does the killing.
  control_.Shut();
  runs_.Shut();
  changed_.notify_all();
}

std::string WorkerProcess::DescribeLoss() {
  AwaitReaping();
  const std::lock_guard lock(mutex_);
  return (cause_.empty() ? "stopped answering" : cause_) + output_.Quote();
}

absl::Status WorkerProcess::LossError() {
  return ane::DeviceError(
      Fault::kLost,
      fmt::format("the Neural Engine's worker {}; try again, or use --backend cpu if it recurs",
                  DescribeLoss()));
}

// The runtime often gives the details of a failure only on standard error.
absl::Status WorkerProcess::WithOutput(const absl::Status& status) {
  const std::string message = std::string(MessageOf(status)) + output_.Quote();
  output_.Clear();
  const Fault fault = ane::FaultOf(status);
  return fault == Fault::kOther ? MakeError(ReasonOf(status), message)
                                : ane::DeviceError(fault, message);
}

bool WorkerProcess::IsAnswer(const ane::LoadedProgram& program) const {
  return GenerationOf(program.id) == generation_ && !programs_.contains(program.id) &&
         program.buffers.size() == awaited_buffers_.size() &&
         std::ranges::all_of(program.buffers, [this](const auto& buffer) {
           return awaited_buffers_.contains(buffer.first) &&
                  GenerationOf(buffer.second) == generation_;
         });
}

// The worker checks too, but an unload travels on the other socket and may reach it later.
absl::Status WorkerProcess::CheckIds(const ane::Dispatch& dispatch) const {
  const auto refuse = [this](std::string_view kind, auto id) {
    if (GenerationOf(id) == 0 || GenerationOf(id) >= generation_) {
      return Error(Reason::kInternal, "{} {} is not loaded", kind, static_cast<uint64_t>(id));
    }
    return ane::DeviceError(Fault::kLost,
                            "the Neural Engine's worker was replaced, and its programs were lost; "
                            "try again");
  };
  for (const ane::ProgramId id : dispatch.programs) {
    if (!programs_.contains(id)) return refuse("program", id);
  }
  for (const ane::Fill& fill : dispatch.zeros) {
    if (!buffers_.contains(fill.buffer)) return refuse("buffer", fill.buffer);
  }
  for (const std::vector<ane::Copy>* copies : {&dispatch.writes, &dispatch.reads}) {
    for (const ane::Copy& copy : *copies) {
      if (!buffers_.contains(copy.buffer)) return refuse("buffer", copy.buffer);
    }
  }
  return absl::OkStatus();
}

void WorkerProcess::IndexBuffers() {
  buffers_.clear();
  for (const auto& [id, program] : programs_) {
    for (const auto& [name, buffer] : program.buffers) buffers_.insert(buffer);
  }
}

}  // namespace anelmd::worker
