#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace anelm_bench {

enum class Work : uint8_t { kPrefill, kDecode, kDepth, kStreams, kTurn };
inline constexpr std::array<std::string_view, 5> kWorkNames = {"prefill", "decode", "depth",
                                                               "streams", "turn2"};

// One thing to time. Each of `streams` has `depth` tokens cached beforehand. In the timed part it
// reads `prompt` more and writes `generate`, the first of which comes from the prompt's own pass.
struct Workload {
  Work work = Work::kPrefill;
  int streams = 1;
  int depth = 0;
  int prompt = 1;
  int generate = 1;
};

// One engine, ready to do one workload again and again. Failures throw.
class Trial {
 public:
  virtual ~Trial() = default;
  // Gives the seconds that the timed part took. The engine is idle before and after.
  virtual double Run() = 0;
};

// The length of turn 1's reply, which is part of a chat's depth.
inline constexpr int kFirstReplyTokens = 16;

// These differ each time, so that no cache can help. Every vocabulary has the ids, and the words
// are one token each in any usual one.
std::vector<int32_t> RandomTokens(int count);
std::string RandomWords(int count);

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace anelm_bench
