#include "daemon/backend/ane/chain_loader.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "daemon/backend/ane/hung_compile.h"

namespace anelmd::ane {
namespace {

// Some compiles fail only now and then, so one failure proves little. Each costs a long pause.
constexpr int kMaxRefusals = 2;
// Fewer than a step's tries, so that its last one can do without a shape that keeps failing.
constexpr int kMaxStrikes = kMaxTries - 1;

std::string NewOwner() {
  static std::atomic<uint64_t> count = 0;
  return fmt::format("model-{}", ++count);
}

// Compiler::Write() takes one writer to a root, and two forms of a model may share one.
absl::StatusOr<std::filesystem::path> WriteInTurn(const Compiler& compiler, const Program& program,
                                                  const std::filesystem::path& root,
                                                  const Cancellation& cancellation) {
  struct Turns {
    std::mutex mutex;
    std::condition_variable changed;
    std::set<std::filesystem::path> busy;
  };
  static Turns& turns = *new Turns;
  const OnCancel wake(cancellation, [] {
    const std::scoped_lock lock(turns.mutex);
    turns.changed.notify_all();
  });
  {
    std::unique_lock lock(turns.mutex);
    turns.changed.wait(lock,
                       [&] { return !turns.busy.contains(root) || cancellation.cancelled(); });
    RETURN_IF_ERROR(cancellation.Check());
    turns.busy.insert(root);
  }
  const absl::Cleanup end_turn = [&] {
    const std::scoped_lock lock(turns.mutex);
    turns.busy.erase(root);
    turns.changed.notify_all();
  };
  return compiler.Write(program, root, {}, cancellation);
}

}  // namespace

ChainLoader::ChainLoader(Device& device, Compiler compiler, std::filesystem::path root)
    : device_(device), compiler_(std::move(compiler)), root_(std::move(root)), owner_(NewOwner()) {}

absl::StatusOr<std::unique_ptr<ChainLoader>> ChainLoader::Start(Device& device,
                                                                const Compiler& compiler,
                                                                const BackendOptions& options,
                                                                Check check) {
  std::unique_ptr<ChainLoader> loader(new ChainLoader(device, compiler, options.root));
  loader->check_ = std::move(check);
  loader->tenants_ = options.tenants;
  loader->head_.programs = compiler.Head();
  for (const Shape shape : options.ladder) {
    ASSIGN_OR_RETURN(std::vector<Program> programs, compiler.Decoder(options.form, shape));
    loader->shapes_.push_back({.shape = shape, .programs = std::move(programs)});
  }
  ASSIGN_OR_RETURN(loader->thread_,
                   Thread::Start("ane-load", [self = loader.get()] { self->Loop(); }));
  if (options.tenants) options.tenants->Add(*loader);
  return loader;
}

std::unique_ptr<ChainLoader> ChainLoader::Holding(Device& device, const Compiler& compiler,
                                                  const Loaded& loaded) {
  std::unique_ptr<ChainLoader> loader(new ChainLoader(device, compiler, {}));
  loader->head_.chain = loaded.head;
  loader->shapes_.push_back(
      {.shape = loaded.shapes.front()->shape(), .chain = loaded.shapes.front()});
  return loader;
}

ChainLoader::~ChainLoader() {
  if (tenants_) tenants_->Remove(*this);
  stop_.Cancel();
  {
    const std::scoped_lock lock(mutex_);
    work_.notify_one();
  }
  thread_.Join();
}

void ChainLoader::DropLost() {
  if (head_.chain && head_.chain->lost()) head_.chain.reset();
  for (Entry& entry : shapes_) {
    if (entry.chain && entry.chain->lost()) entry.chain.reset();
  }
}

ChainLoader::Loaded ChainLoader::loaded() {
  const std::scoped_lock lock(mutex_);
  DropLost();
  Loaded loaded{.head = head_.chain};
  for (const Entry& entry : shapes_) {
    if (entry.chain) loaded.shapes.push_back(entry.chain);
  }
  return loaded;
}

ChainLoader::Entry* ChainLoader::Find(Shape shape) {
  const auto found = std::ranges::find(shapes_, shape, &Entry::shape);
  return found == shapes_.end() ? nullptr : &*found;
}

ChainLoader::Entry* ChainLoader::ShapeFor(int length) {
  Entry* first = nullptr;
  for (Entry& entry : shapes_) {
    if (entry.shape.slots < length) continue;
    if (entry.chain) return &entry;
    // The first shape has compiled before, so a refusal of it is never final.
    const bool refused = entry.refusals >= kMaxRefusals && &entry != &shapes_.front();
    if (first == nullptr && !refused) first = &entry;
  }
  return first;
}

absl::StatusOr<std::optional<Progress>> ChainLoader::Prepare(int length, const Waker& waker) {
  const auto too_long = [&](std::string_view why) {
    return Error(Reason::kContextOverflow,
                 "the Neural Engine cannot hold a conversation of {} tokens: {}; shorten it, or "
                 "use the CPU",
                 length, why);
  };
  const std::scoped_lock lock(mutex_);
  DropLost();
  Entry* shape = ShapeFor(length);
  if (shape == nullptr) return too_long(refusal_.empty() ? "no program takes so many" : refusal_);
  absl::StatusOr<std::optional<Progress>> wait = Await(*shape, waker);
  if (wait.ok() || length <= shapes_.front().shape.slots) return wait;
  return too_long(MessageOf(wait.status()));
}

absl::StatusOr<std::optional<Progress>> ChainLoader::Await(Entry& shape, const Waker& waker) {
  std::erase_if(waiters_, [](const Waiter& waiter) { return waiter.waker.expired(); });
  auto waiter = std::ranges::find_if(
      waiters_, [&](const Waiter& other) { return other.waker.lock() == waker; });
  const bool ready = head_.chain && shape.chain;
  if (waiter != waiters_.end()) {
    const absl::Status failure = ready ? absl::OkStatus() : GiveUp(*waiter);
    waiter->shape = &shape;
    if (ready || !failure.ok()) waiters_.erase(waiter);
    RETURN_IF_ERROR(failure);
  } else if (!ready) {
    waiters_.push_back({.waker = waker, .shape = &shape, .first_generation = device_.generation()});
  }
  last_use_ = Tenants::Clock::now();
  if (ready) return std::optional<Progress>();

  Progress progress{.stage = Progress::Stage::kCompiling, .item = pause_};
  for (Entry* entry : {&head_, &shape}) {
    progress.total += std::ssize(entry->programs);
    progress.done += entry->chain ? std::ssize(entry->programs) : entry->done;
    entry->wanted = entry->chain == nullptr;
  }
  work_.notify_one();
  return std::optional(std::move(progress));
}

absl::Status ChainLoader::GiveUp(const Waiter& waiter) const {
  if (waiter.rejected) return waiter.last_failure;
  const Fault fault = FaultOf(waiter.last_failure);
  if (waiter.failures >= (fault == Fault::kCompileFailed ? kMaxRefusals : kMaxTries)) {
    const absl::Status failure = WithContext(
        waiter.last_failure, fmt::format("the model did not load in {} tries", waiter.failures));
    return fault == Fault::kOther ? failure : DeviceError(fault, MessageOf(failure));
  }
  // A worker may also die between loads, none of which then fails.
  if (device_.generation() - waiter.first_generation > kMaxTries) {
    return DeviceError(Fault::kLost,
                       "the Neural Engine's worker keeps dying; try again, or use --backend cpu");
  }
  return absl::OkStatus();
}

absl::Status ChainLoader::LoadNow(Shape shape, const ProgressCallback& progress,
                                  const Cancellation& cancellation) {
  Entry* entry = Find(shape);
  if (entry == nullptr) {
    return Error(Reason::kInvalidRequest, "{} x {} is not a shape of this model's ladder",
                 shape.rows, shape.slots);
  }
  const auto ask = [&](const Waker& waker) {
    const std::scoped_lock lock(mutex_);
    DropLost();
    return Await(*entry, waker);
  };
  return WaitFor(ask, progress, cancellation);
}

void ChainLoader::Seek(Shape shape) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = *Find(shape);
  if (entry.chain || entry.wanted || entry.strikes >= kMaxStrikes || !CheckRoom(entry).ok()) return;
  entry.wanted = true;
  work_.notify_one();
}

void ChainLoader::BeginStep() {
  const std::scoped_lock lock(mutex_);
  stepping_ = true;
}

void ChainLoader::EndStep() {
  const std::scoped_lock lock(mutex_);
  stepping_ = false;
  last_use_ = Tenants::Clock::now();
}

void ChainLoader::Report(const ProgramChain& chain, bool succeeded) {
  const std::scoped_lock lock(mutex_);
  Entry* shape = Find(chain.shape());
  Entry& entry = shape != nullptr ? *shape : head_;
  last_use_ = Tenants::Clock::now();
  entry.strikes = succeeded ? 0 : entry.strikes + 1;
  if (entry.strikes >= kMaxStrikes) entry.chain.reset();
}

std::optional<Tenants::Clock::time_point> ChainLoader::IdleSince() {
  const std::scoped_lock lock(mutex_);
  if (stepping_ || head_.chain == nullptr || NextWanted() != nullptr) return std::nullopt;
  return last_use_;
}

void ChainLoader::Vacate() {
  const std::scoped_lock lock(mutex_);
  head_.chain.reset();
  for (Entry& entry : shapes_) entry.chain.reset();
}

absl::Status ChainLoader::CheckRoom(const Entry& entry) const {
  const DeviceInfo info = device_.info();
  if (info.programs_loaded + std::ssize(entry.programs) <= info.program_budget) {
    return absl::OkStatus();
  }
  return DeviceError(Fault::kNoSlot,
                     fmt::format("it needs {} more of the Neural Engine's {} programs, and {} are "
                                 "in use; unload another model",
                                 entry.programs.size(), info.program_budget, info.programs_loaded));
}

ChainLoader::Entry* ChainLoader::NextWanted() {
  if (head_.wanted) return &head_;
  Entry* sought = nullptr;
  for (Entry& entry : shapes_) {
    if (!entry.wanted) continue;
    if (std::ranges::count(waiters_, &entry, &Waiter::shape) > 0) return &entry;
    if (sought == nullptr) sought = &entry;
  }
  return sought;
}

void ChainLoader::WakeWaiters() {
  for (const Waiter& waiter : waiters_) {
    if (const Waker waker = waiter.waker.lock()) (*waker)();
  }
}

void ChainLoader::Loop() {
  std::unique_lock lock(mutex_);
  while (true) {
    work_.wait(lock, [this] { return stop_.cancelled() || NextWanted() != nullptr; });
    if (stop_.cancelled()) return;
    Entry& entry = *NextWanted();
    lock.unlock();
    absl::StatusOr<std::shared_ptr<const ProgramChain>> chain = LoadChecked(entry);
    // The loss of a worker is logged where it is seen.
    if (!chain.ok() && !stop_.cancelled() && FaultOf(chain.status()) != Fault::kLost) {
      spdlog::warn("the Neural Engine did not load {}: {}", entry.programs.front().name,
                   MessageOf(chain.status()));
    }
    lock.lock();
    entry.wanted = false;
    entry.done = 0;
    pause_.clear();
    if (chain.ok()) {
      entry.chain = *std::move(chain);
      entry.refusals = 0;
      // A head is checked along with each shape, so a new one makes them all unchecked.
      if (check_ && &entry == &head_) {
        for (Entry& shape : shapes_) shape.chain.reset();
      }
    } else {
      // The next try is for those who still wait to ask for.
      ++entry.strikes;
      if (FaultOf(chain.status()) == Fault::kCompileFailed) ++entry.refusals;
      if (IsHungCompile(chain.status())) entry.rejected = true;
      if (entry.rejected) {
        entry.refusals = kMaxRefusals;
        entry.strikes = kMaxStrikes;
        // Unless another shape has passed with it, the head may be at fault.
        if (std::ranges::none_of(shapes_,
                                 [](const Entry& shape) { return shape.chain != nullptr; })) {
          head_.chain.reset();
        }
      }
      if (entry.refusals >= kMaxRefusals) refusal_ = MessageOf(chain.status());
      for (Waiter& waiter : waiters_) {
        if (&entry != &head_ && &entry != waiter.shape) continue;
        ++waiter.failures;
        waiter.last_failure = chain.status();
        waiter.rejected = entry.rejected;
      }
      if (&entry == &head_) {
        for (Entry& shape : shapes_) shape.wanted = false;
      }
    }
    WakeWaiters();
  }
}

absl::StatusOr<std::shared_ptr<const ProgramChain>> ChainLoader::LoadChecked(Entry& entry) {
  entry.rejected = false;
  if (!check_ || &entry == &head_) return LoadChain(entry, owner_);

  // The check gets an arena of its own, which the shape keeps unless it has one to share.
  entry.owner = NewOwner();
  ASSIGN_OR_RETURN(auto chain, LoadChain(entry, entry.owner));
  const std::shared_ptr<const ProgramChain> head = loaded().head;
  if (head == nullptr) return DeviceError(Fault::kLost, "the head was lost while a shape loaded");
  if (absl::Status status = check_({head, {chain}}, stop_); !status.ok()) {
    entry.rejected = !MustRetry(status);
    return status;
  }
  std::unique_lock lock(mutex_);
  const auto sharer = std::ranges::find_if(shapes_, [&](const Entry& other) {
    return other.chain && other.shape.slots == entry.shape.slots;
  });
  if (sharer == shapes_.end()) return chain;
  entry.owner = sharer->owner;
  entry.done = 0;
  lock.unlock();
  chain = nullptr;
  return LoadChain(entry, entry.owner);
}

absl::StatusOr<std::shared_ptr<const ProgramChain>> ChainLoader::LoadChain(
    Entry& entry, const std::string& owner) {
  if (tenants_) tenants_->MakeRoom(*this, device_, static_cast<int>(entry.programs.size()));
  RETURN_IF_ERROR(CheckRoom(entry));
  const auto on_pause = [this](std::chrono::milliseconds pause) {
    const std::scoped_lock lock(mutex_);
    pause_ = fmt::format("held up {} s by a failure",
                         std::chrono::ceil<std::chrono::seconds>(pause).count());
    WakeWaiters();
  };
  auto chain = std::make_shared<ProgramChain>(device_, owner, entry.shape);
  for (const Program& program : entry.programs) {
    ASSIGN_OR_RETURN(const std::filesystem::path folder,
                     WriteInTurn(compiler_, program, root_, stop_));
    RETURN_IF_ERROR(chain->Append(program, folder, stop_, on_pause));
    const std::scoped_lock lock(mutex_);
    ++entry.done;
    pause_.clear();
    WakeWaiters();
  }
  return std::shared_ptr<const ProgramChain>(std::move(chain));
}

}  // namespace anelmd::ane
