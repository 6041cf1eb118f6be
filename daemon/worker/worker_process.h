#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>

#include "daemon/platform/child_process.h"
#include "daemon/platform/thread.h"
#include "daemon/worker/channel.h"
#include "daemon/worker/output_tail.h"
#include "daemon/worker/protocol.h"
#include "daemon/worker/shared_staging.h"
#include "daemon/worker/worker_device.h"

namespace anelmd::worker {

// The daemon's side of one worker, from its start to its end. A worker that dies, throws, misses a
// deadline or sends nonsense is lost: it is killed and reaped, and every call then fails with
// Fault::kLost. Thread-safe, but only one thread at a time may load.
class WorkerProcess {
 public:
  // Returns once the worker has opened the device.
  static absl::StatusOr<std::shared_ptr<WorkerProcess>> Start(const WorkerOptions& options,
                                                              uint64_t generation,
                                                              const Cancellation& cancellation);

  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  [[nodiscard]] uint64_t generation() const { return generation_; }
  [[nodiscard]] ane::DeviceInfo info() const;
  [[nodiscard]] bool lost() const;
  [[nodiscard]] Clock::time_point lost_at() const;  // only once lost

  // When a compile last failed, or was cut short by the worker's loss.
  [[nodiscard]] std::optional<Clock::time_point> compile_failed_at() const;

  // Waits until a cancelled load has ended, as Load() requires. Fails only if cancelled.
  absl::Status AwaitAbandonedLoad(const Cancellation& cancellation);

  absl::StatusOr<ane::LoadedProgram> Load(const ane::ProgramSpec& spec,
                                          const Cancellation& cancellation);
  void Unload(ane::ProgramId program);
  absl::Status Run(const ane::Dispatch& dispatch, const SharedStaging& staging);
  void Unmap(uint64_t staging);

 private:
  // What the control socket is to bring next.
  enum class Awaited : uint8_t { kNothing, kGreeting, kLoad, kAbandonedLoad };

  struct Loaded {
    std::map<std::string, ane::BufferId, std::less<>> buffers;
    bool has_run = false;
  };

  WorkerProcess(WorkerOptions options, uint64_t generation, ChildProcess child, UniqueFd control,
                UniqueFd runs, UniqueFd output);

  // The watching thread: takes in output and control messages, and at last reaps the worker.
  void Watch();
  bool Accept(std::string_view message);

  // Waits for the awaited message, the worker's loss or a cancellation.
  void AwaitReply(const Cancellation& cancellation);
  void AwaitReaping();

  void Tell(const ControlRequest& request);
  void TellInTurn(const ControlRequest& request);  // needs `tell_mutex_`

  // Needs `run_mutex_`. Fails only if the worker is lost.
  absl::StatusOr<RunReply> Exchange(std::string_view request, int attached,
                                    std::chrono::milliseconds limit);

  // `cause` completes "the worker ...", or is empty if the worker's own end will tell.
  void Lose(std::string cause);
  std::string DescribeLoss();
  absl::Status LossError();
  absl::Status WithOutput(const absl::Status& status);

  // These need `mutex_`.
  [[nodiscard]] bool IsAnswer(const ane::LoadedProgram& program) const;
  [[nodiscard]] absl::Status CheckIds(const ane::Dispatch& dispatch) const;
  void IndexBuffers();

  const WorkerOptions options_;
  const uint64_t generation_;
  ChildProcess child_;  // belongs to the watching thread
  Channel control_;
  Channel runs_;
  OutputTail output_;

  // Either is taken before `mutex_`.
  std::mutex tell_mutex_;
  std::mutex run_mutex_;

  // Guards the members below, and is never held while waiting on a socket.
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  ane::DeviceInfo info_;
  Awaited awaited_ = Awaited::kGreeting;
  Clock::time_point reply_deadline_;
  std::set<std::string, std::less<>> awaited_buffers_;
  std::optional<absl::Status> greeting_;
  std::optional<LoadReply> load_reply_;
  std::map<ane::ProgramId, Loaded> programs_;
  std::unordered_set<ane::BufferId> buffers_;
  std::map<uint64_t, bool> stagings_;  // those sent, and whether each is surely mapped
  std::optional<Clock::time_point> compile_failed_at_;
  std::optional<Clock::time_point> lost_at_;
  std::string cause_;
  bool dismissed_ = false;  // its end is no fault
  bool reaped_ = false;

  Thread watcher_;
};

}  // namespace anelmd::worker
