#include "daemon/engine/engine.h"

#include <future>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "daemon/backend/kv_ledger.h"

namespace anelmd {
namespace {

using Clock = std::chrono::steady_clock;

absl::Status MovedOn() { return MakeError(Reason::kCancelled, "the cache has changed meanwhile"); }

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(const char* thread_name) {
  std::unique_ptr<Engine> engine(new Engine);
  ASSIGN_OR_RETURN(engine->thread_,
                   Thread::Start(thread_name, [self = engine.get()] { self->Loop(); }));
  return engine;
}

Engine::Engine()
    : scheduler_(caches_,
                 {.wake =
                      [bell = bell_] {
                        const absl::MutexLock lock(&bell->mutex);
                        if (bell->engine != nullptr) bell->engine->Wake();
                      },
                  .ask_for_room = [this](const std::string& quota) { return AskForRoom(quota); }}) {
  const absl::MutexLock lock(&bell_->mutex);
  bell_->engine = this;
}

Engine::~Engine() {
  {
    const absl::MutexLock lock(&bell_->mutex);
    bell_->engine = nullptr;
  }
  Post([](Inbox& to) { to.stop = true; });
  thread_.Join();
  scheduler_.EndAll(MakeError(Reason::kShuttingDown, "the daemon is stopping; try again later"));
}

void Engine::Post(const std::function<void(Inbox&)>& post) {
  const absl::MutexLock lock(&mutex_);
  post(inbox_);
  inbox_.news = true;
}

// What `errand` throws is thrown here.
template <typename Errand>
auto Engine::Await(Errand errand) {
  const auto task = std::make_shared<std::packaged_task<decltype(errand())()>>(std::move(errand));
  auto result = task->get_future();
  Post([&](Inbox& to) { to.errands.emplace_back([task] { (*task)(); }); });
  return result.get();
}

void Engine::ShareMemory(Engine& one, Engine& other) {
  one.neighbour_ = other.bell_;
  other.neighbour_ = one.bell_;
}

bool Engine::TellNeighbour(const std::function<void(Inbox&)>& post) {
  if (neighbour_ == nullptr) return false;
  const absl::MutexLock alive(&neighbour_->mutex);
  if (neighbour_->engine == nullptr) return false;
  neighbour_->engine->Post(post);
  return true;
}

bool Engine::AskForRoom(const std::string& quota) {
  if (room_ == Room::kRefused || !TellNeighbour([&](Inbox& to) { to.room_wanted = quota; })) {
    return false;
  }
  room_ = Room::kAsked;
  return true;
}

std::shared_ptr<Context> Engine::NewContext(const std::shared_ptr<Backend>& backend,
                                            CacheScope scope, Afterlife afterlife) {
  return {new Context(backend, std::move(scope)), [this, afterlife](Context* context) {
            Post([&](Inbox& to) {
              to.dropped.push_back({std::unique_ptr<Context>(context), afterlife});
            });
          }};
}

void Engine::Submit(std::shared_ptr<Job> job) {
  Post([&](Inbox& to) { to.jobs.push_back(std::move(job)); });
}

void Engine::Cancel(Job& job) {
  job.Cancel();
  Wake();
}

void Engine::DropIdleCaches() {
  Post([](Inbox& to) { to.drop_idle = true; });
}

void Engine::Wake() {
  Post([](Inbox& /*to*/) {});
}

std::vector<TokenId> Engine::TokensOf(const Context& context) {
  return Await([&] { return std::vector(context.tokens().begin(), context.tokens().end()); });
}

int Engine::Reuse(Context& context, const Sponsor& sponsor, std::span<const TokenId> tokens) {
  return Await([&] {
    if (scheduler_.Vacate(context)) {
      caches_.Acquire(context);
      const absl::Cleanup release = [&] { caches_.Release(context); };
      context.ChargeTo(sponsor.quotas);
      caches_.Reuse(context, tokens);
    }
    return context.CommonPrefix(tokens);
  });
}

absl::StatusOr<KvChunk> Engine::Export(Context& context, std::span<const TokenId> tokens,
                                       int begin) {
  return Await([&]() -> absl::StatusOr<KvChunk> {
    if (context.CommonPrefix(tokens) < std::ssize(tokens)) return MovedOn();
    KvChunk chunk{begin, {tokens.begin() + begin, tokens.end()}};
    ASSIGN_OR_RETURN(chunk.data,
                     context.backend().lock()->Export(context.sequence(), begin, chunk.end()));
    return chunk;
  });
}

absl::Status Engine::Import(Context& context, std::span<const TokenId> before,
                            std::span<const KvChunk> chunks, bool optional) {
  return Await([&]() -> absl::Status {
    if (context.CommonPrefix(before) < std::ssize(before) || !scheduler_.Vacate(context)) {
      return MovedOn();
    }
    caches_.Acquire(context);
    const absl::Cleanup release = [&] { caches_.Release(context); };
    context.KeepPrefixOf(before);
    const auto backend = context.backend().lock();
    const auto make_room = [&](const std::string& quota) {
      return optional ? quota.empty() && caches_.EvictLeftover() : caches_.EvictChargedTo(quota);
    };
    for (const KvChunk& chunk : chunks) {
      if (context.length() != chunk.begin) return MovedOn();
      absl::Status imported = backend->Import(context.sequence(), chunk.data);
      while (ReasonOf(imported) == Reason::kOutOfMemory && make_room(SpentQuota(imported))) {
        imported = backend->Import(context.sequence(), chunk.data);
      }
      RETURN_IF_ERROR(imported);
      context.Appended(chunk.tokens);
    }
    return absl::OkStatus();
  });
}

Engine::Inbox Engine::TakeInbox(bool wait) {
  const absl::MutexLock lock(&mutex_);
  if (wait) {
    const std::optional<Clock::time_point> expiry = caches_.NextExpiry();
    mutex_.AwaitWithTimeout(
        absl::Condition(&inbox_.news),
        expiry ? absl::FromChrono(*expiry - Clock::now()) : absl::InfiniteDuration());
  }
  return std::exchange(inbox_, {});
}

void Engine::Handle(Inbox inbox) {
  const Clock::time_point now = Clock::now();
  for (Dropped& dropped : inbox.dropped) {
    if (dropped.afterlife == Afterlife::kKeptAWhile) {
      caches_.KeepLeftover(std::move(dropped.context), now);
    } else {
      caches_.Forget(*dropped.context);
    }
  }
  inbox.dropped.clear();
  caches_.DropOldLeftovers(now);
  while (inbox.drop_idle) inbox.drop_idle = caches_.EvictChargedTo("");
  for (auto& job : inbox.jobs) scheduler_.Add(std::move(job));
  for (const auto& errand : inbox.errands) errand();
  // Errands come in runs, one to a step, and a long step would hold each of them up.
  if (!inbox.errands.empty()) brief_steps_ = 2;
  if (inbox.room_wanted) {
    const bool made = scheduler_.GiveRoom(*inbox.room_wanted);
    TellNeighbour([made](Inbox& to) { to.room_made = made; });
  }
  if (inbox.room_made) room_ = *inbox.room_made ? Room::kNotAsked : Room::kRefused;
}

void Engine::Loop() {
  for (bool busy = false;;) {
    Inbox inbox = TakeInbox(/*wait=*/!busy);
    const bool stop = inbox.stop;
    Handle(std::move(inbox));
    if (stop) return;
    active_jobs_ = scheduler_.wanted_jobs();
    // While it waits for an answer it still gives one, so two that are short cannot deadlock.
    busy = room_ != Room::kAsked && scheduler_.Step(brief_steps_ > 0);
    brief_steps_ = std::max(0, brief_steps_ - 1);
    if (room_ == Room::kRefused) room_ = Room::kNotAsked;
    active_jobs_ = scheduler_.wanted_jobs();
  }
}

}  // namespace anelmd
