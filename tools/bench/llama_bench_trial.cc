#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "tools/bench/child.h"
#include "tools/bench/trials.h"

namespace anelm_bench {
namespace {

int TimedTokens(const Workload& workload) {
  return workload.work == Work::kPrefill ? workload.prompt : workload.generate;
}

// A short test to warm up with, and then the same test again and again, with some to spare.
std::vector<std::string> CommandFor(const PeerOptions& peer, const Workload& workload, int rounds) {
  const bool prefill = workload.work == Work::kPrefill;
  std::string sizes = prefill ? "16" : "1";
  for (int i = 0; i < 2 * rounds + 4; ++i) sizes += fmt::format(",{}", TimedTokens(workload));
  std::vector<std::string> command = {peer.program};
  const auto add = [&](const char* flag, const std::string& value) {
    command.insert(command.end(), {flag, value});
  };
  add("-m", peer.gguf);
  add("-t", std::to_string(peer.threads));
  add("-fa", peer.flash_attention ? "1" : "0");
  add("-p", prefill ? sizes : "0");
  add("-n", prefill ? "0" : sizes);
  add("-d", std::to_string(workload.depth));
  add("-r", "1");
  add("-o", "jsonl");
  // Its own warm-up would read each prompt twice.
  if (prefill) command.emplace_back("--no-warmup");
  return command;
}

// One process serves every round, and is paused between its tests. So it loads the model and fills
// the depth only once.
class LlamaBenchTrial : public Trial {
 public:
  LlamaBenchTrial(const PeerOptions& peer, const Workload& workload, int rounds)
      : program_(peer.program),
        tokens_(TimedTokens(workload)),
        child_(CommandFor(peer, workload, rounds), /*read_output=*/true) {
    NextTest();
    child_.Pause();
  }

  double Run() override {
    const Stopwatch stopwatch;
    child_.Resume();
    Test test = NextTest();
    // A test that had begun before the pause has counted the pause, and would flatter us.
    while (test.seconds > stopwatch.seconds()) test = NextTest();
    child_.Pause();
    if (test.tokens != tokens_) {
      throw std::runtime_error(
          fmt::format("{} timed {} tokens, but was asked for {}", program_, test.tokens, tokens_));
    }
    return test.seconds;
  }

 private:
  struct Test {
    int tokens = 0;
    double seconds = 0;
  };

  Test NextTest() {
    const std::string line = child_.ReadLine();
    try {
      const auto row = nlohmann::json::parse(line);
      const Test test{row.at("n_prompt").get<int>() + row.at("n_gen").get<int>(),
                      row.at("avg_ns").get<double>() / 1e9};
      if (test.seconds > 0) return test;
    } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch): told below.
    }
    throw std::runtime_error(fmt::format(
        "{} printed '{:.200}', which is no result; give llama.cpp's llama-bench", program_, line));
  }

  const std::string program_;
  const int tokens_;
  Child child_;
};

}  // namespace

std::unique_ptr<Trial> MakeLlamaBenchTrial(const PeerOptions& peer, const Workload& workload,
                                           int rounds) {
  return std::make_unique<LlamaBenchTrial>(peer, workload, rounds);
}

}  // namespace anelm_bench
