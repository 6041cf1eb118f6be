#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <stdexcept>
#include <thread>

#include "tools/bench/interrupt.h"
#include "tools/bench/trials.h"

namespace anelm_bench {
namespace {

anelm::GenerateResult Ask(const anelm::Session& session, const anelm::Input& input, int tokens) {
  anelm::GenerateOptions options{.sampling = {.temperature = 0.0F}, .max_tokens = tokens};
  options.ignore_end_tokens = true;
  options.no_speculation = true;
  anelm::Reply reply =
      session.Send(input, options, {.on_progress = [](const auto&) { ThrowIfInterrupted(); }});
  while (reply.Next()) ThrowIfInterrupted();
  anelm::GenerateResult result = reply.Wait();
  if (result.usage.generated_tokens != tokens) {
    throw std::runtime_error(
        fmt::format("a reply ended after {} of {} tokens, as the context is full; ask for fewer",
                    result.usage.generated_tokens, tokens));
  }
  return result;
}

// Sessions that end with it.
class Sessions {
 public:
  Sessions() = default;
  Sessions(const Sessions&) = delete;
  Sessions& operator=(const Sessions&) = delete;
  ~Sessions() {
    try {
      for (const anelm::Session& session : all) session.Delete();
    } catch (const anelm::Error&) {  // NOLINT(bugprone-empty-catch): the daemon has gone, and they.
    }
  }

  std::vector<anelm::Session> all;
};

class DaemonTrial : public Trial {
 public:
  DaemonTrial(const anelm::Client& client, const std::string& model, const Workload& workload)
      : workload_(workload), chat_(workload.work == Work::kTurn) {
    for (int i = 0; i < workload.streams; ++i) {
      // A scope of its own keeps it from sharing even a first token with another.
      sessions_.all.push_back(client.CreateSession(
          model, {.kind = chat_ ? anelm::SessionKind::kChat : anelm::SessionKind::kTokens,
                  .cache_scope = fmt::format("anelm-bench-{}", i)}));
    }
    const anelm::Session& first = sessions_.all[0];
    if (chat_) {
      Ask(first, RandomWords(workload.depth - kFirstReplyTokens), kFirstReplyTokens);
    } else {
      Ask(first, anelm::Tokens{RandomTokens(std::max(workload.depth, kWarmUpTokens))}, 1);
      Rewind();
    }
    WaitUntilIdle();
  }

  double Run() override {
    std::vector<anelm::Input> inputs(sessions_.all.size());
    for (anelm::Input& input : inputs) {
      input = chat_ ? anelm::Input(RandomWords(workload_.prompt))
                    : anelm::Tokens{RandomTokens(workload_.prompt)};
    }
    std::vector<std::future<anelm::GenerateResult>> replies(inputs.size());
    const Stopwatch stopwatch;
    for (size_t i = 0; i < inputs.size(); ++i) {
      replies[i] = std::async(std::launch::async, [&, i] {
        return Ask(sessions_.all[i], inputs[i], workload_.generate);
      });
    }
    for (auto& reply : replies) reply.get();
    const double seconds = stopwatch.seconds();
    Rewind();
    WaitUntilIdle();
    return seconds;
  }

 private:
  static constexpr int kWarmUpTokens = 16;

  void Rewind() const {
    for (const anelm::Session& session : sessions_.all) {
      session.Rewind(anelm::AtLength{chat_ ? 2 : workload_.depth});
    }
  }

  // After a chat's turn the daemon computes the few tokens that close it, as it would while a
  // person reads. That must not slow a peer.
  void WaitUntilIdle() const {
    if (chat_) std::this_thread::sleep_for(std::chrono::milliseconds(300));
  }

  const Workload workload_;
  const bool chat_;
  Sessions sessions_;
};

}  // namespace

std::unique_ptr<Trial> MakeDaemonTrial(const anelm::Client& client, const std::string& model,
                                       const Workload& workload) {
  return std::make_unique<DaemonTrial>(client, model, workload);
}

}  // namespace anelm_bench
