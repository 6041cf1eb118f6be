#include "tools/gateway/generation.h"

#include <algorithm>
#include <utility>

namespace anelm_gateway {
namespace {

constexpr size_t kMaxWaitingEvents = 256;

}  // namespace

Generation::Generation(const anelm::Client& client, const CompletionRequest& request)
    : client_(client), request_(request), begun_(request.prompts.size()) {
  threads_.reserve(request.choices());
  try {
    for (size_t i = 0; i < request.choices(); ++i) threads_.emplace_back(&Generation::Run, this, i);
  } catch (...) {
    Stop();
    throw;
  }
}

Generation::~Generation() { Stop(); }

bool Generation::AwaitStart(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  const auto all_begun = [this] { return std::count(begun_.begin(), begun_.end(), false) == 0; };
  changed_.wait_for(lock, patience, [&] { return failure_ || all_begun(); });
  if (failure_ && !all_begun()) std::rethrow_exception(failure_);
  return all_begun();
}

std::deque<Generation::Event> Generation::Take(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [this] { return failure_ || !events_.empty(); });
  if (failure_ && events_.empty()) std::rethrow_exception(failure_);
  changed_.notify_all();
  return std::exchange(events_, {});
}

void Generation::Run(size_t choice) {
  const size_t prompt = choice / request_.n;
  const size_t nth = choice % request_.n;
  try {
    if (nth > 0) {
      // Once the first choice has read the prompt, the others find it cached.
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return stopping_ || begun_[prompt]; });
    }
    anelm::GenerateOptions options = request_.options;
    if (options.sampling.seed) *options.sampling.seed += nth;
    anelm::Reply reply =
        client_.Generate(request_.model, request_.prompts[prompt], options, {.cancel = cancel_});
    for (const anelm::Delta& delta : reply) Post({choice, delta});
    Post({choice, reply.Wait()});
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
    changed_.notify_all();
  }
}

void Generation::Post(Event event) {
  std::unique_lock lock(mutex_);
  begun_[event.choice / request_.n] = true;
  // After a failure, the other choices must not keep it from being seen.
  if (!failure_) events_.push_back(std::move(event));
  changed_.notify_all();
  changed_.wait(lock, [this] { return stopping_ || events_.size() < kMaxWaitingEvents; });
}

void Generation::Stop() {
  cancel_.Cancel();
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace anelm_gateway
