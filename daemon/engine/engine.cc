#include "daemon/engine/engine.h"

#include <utility>

namespace anelmd {

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(const char* thread_name) {
  std::unique_ptr<Engine> engine(new Engine);
  ASSIGN_OR_RETURN(engine->thread_,
                   Thread::Start(thread_name, [self = engine.get()] { self->Loop(); }));
  return engine;
}

Engine::Engine()
    : scheduler_(
          [bell = bell_] {
            const absl::MutexLock lock(&bell->mutex);
            if (bell->engine != nullptr) bell->engine->Wake();
          },
          [this] { return AskForRoom(); }) {
  const absl::MutexLock lock(&bell_->mutex);
  bell_->engine = this;
}

Engine::~Engine() {
  {
    const absl::MutexLock lock(&bell_->mutex);
    bell_->engine = nullptr;
  }
  {
    const absl::MutexLock lock(&mutex_);
    inbox_.stop = inbox_.news = true;
  }
  thread_.Join();
  scheduler_.EndAll(MakeError(Reason::kShuttingDown, "the daemon is stopping; try again later"));
}

void Engine::ShareMemory(Engine& one, Engine& other) {
  one.neighbour_ = other.bell_;
  other.neighbour_ = one.bell_;
}

bool Engine::TellNeighbour(const std::function<void(Inbox&)>& post) {
  if (neighbour_ == nullptr) return false;
  const absl::MutexLock alive(&neighbour_->mutex);
  Engine* engine = neighbour_->engine;
  if (engine == nullptr) return false;
  const absl::MutexLock lock(&engine->mutex_);
  post(engine->inbox_);
  engine->inbox_.news = true;
  return true;
}

bool Engine::AskForRoom() {
  if (room_ == Room::kRefused || !TellNeighbour([](Inbox& to) { to.room_wanted = true; })) {
    return false;
  }
  room_ = Room::kAsked;
  return true;
}

std::shared_ptr<Context> Engine::NewContext(std::shared_ptr<Backend> backend) {
  return {new Context(std::move(backend)), [this](Context* context) {
            const absl::MutexLock lock(&mutex_);
            inbox_.dropped.emplace_back(context);
            inbox_.news = true;
          }};
}

void Engine::Submit(std::shared_ptr<Job> job) {
  const absl::MutexLock lock(&mutex_);
  inbox_.jobs.push_back(std::move(job));
  inbox_.news = true;
}

void Engine::Cancel(Job& job) {
  job.Cancel();
  Wake();
}

void Engine::DropIdleCaches() {
  const absl::MutexLock lock(&mutex_);
  inbox_.drop_idle = inbox_.news = true;
}

void Engine::Wake() {
  const absl::MutexLock lock(&mutex_);
  inbox_.news = true;
}

Engine::Inbox Engine::TakeInbox(bool wait) {
  const absl::MutexLock lock(&mutex_);
  if (wait) mutex_.Await(absl::Condition(&inbox_.news));
  return std::exchange(inbox_, {});
}

void Engine::Loop() {
  for (bool busy = false;;) {
    {
      Inbox inbox = TakeInbox(/*wait=*/!busy);
      for (const auto& context : inbox.dropped) scheduler_.Forget(context.get());
      for (auto& job : inbox.jobs) scheduler_.Add(std::move(job));
      if (inbox.stop) return;
      inbox.dropped.clear();
      while (inbox.drop_idle) inbox.drop_idle = scheduler_.EvictIdleContext();
      if (inbox.room_wanted) {
        TellNeighbour([made = scheduler_.EvictIdleContext()](Inbox& to) { to.room_made = made; });
      }
      if (inbox.room_made) room_ = *inbox.room_made ? Room::kNotAsked : Room::kRefused;
    }
    active_jobs_ = scheduler_.foreground_jobs();
    // While it waits for an answer it still gives one, so two that are short cannot deadlock.
    busy = room_ != Room::kAsked && scheduler_.Step();
    if (room_ == Room::kRefused) room_ = Room::kNotAsked;
    active_jobs_ = scheduler_.foreground_jobs();
  }
}

}  // namespace anelmd
