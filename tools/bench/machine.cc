#include "tools/bench/machine.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <future>
#include <memory>
#include <new>
#include <vector>

#include "tools/bench/workload.h"

namespace anelm_bench {
namespace {

// The seconds that `threads` take to do task(thread) side by side, at best.
template <typename Task>
double BestTime(int threads, const Task& task) {
  constexpr int kTries = 5;
  double best = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    std::vector<std::future<void>> others(threads - 1);
    const Stopwatch stopwatch;
    for (int i = 1; i < threads; ++i) others[i - 1] = std::async(std::launch::async, task, i);
    task(0);
    for (auto& other : others) other.get();
    best = attempt == 0 ? stopwatch.seconds() : std::min(best, stopwatch.seconds());
  }
  return best;
}

// One word stands for its cache line, since memory delivers no less.
struct alignas(64) Line {
  uint64_t word = 1;
};

using Buffer = std::unique_ptr<Line, void (*)(void*)>;

// In huge pages where the system has them, as the daemon's weights are.
Buffer Allocate(size_t lines) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t bytes = (lines * sizeof(Line) / kHugePage + 1) * kHugePage;
  Buffer buffer(static_cast<Line*>(std::aligned_alloc(kHugePage, bytes)), std::free);
  if (!buffer) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(buffer.get(), bytes, MADV_HUGEPAGE);
#endif
  std::uninitialized_fill_n(buffer.get(), lines, Line{});
  return buffer;
}

// A core reads faster the more misses it keeps in flight, so it takes several streams by turns.
// Prefetching helps some processors and slows others.
template <size_t kStreams, size_t kAhead>
uint64_t Read(const Line* lines, size_t count) {
  const size_t length = count / kStreams;
  uint64_t sum = 0;
  for (size_t i = 0; i < length; ++i) {
    const size_t ahead = std::min(i + kAhead, length - 1);
    for (size_t stream = 0; stream < kStreams; ++stream) {
      if (kAhead > 0) __builtin_prefetch(&lines[stream * length + ahead], 0, /*locality*/ 0);
      sum += lines[stream * length + i].word;
    }
  }
  return sum;
}

// Each turn of a loop advances enough separate sums to hide the instructions' latency.
struct Loop {
  std::string_view kernels;
  Operands operands;
  int multiply_adds;  // in a turn
  void (*run)(int64_t turns);
};

// clang-format off
#if defined(__x86_64__)

#define ANELM_LOOP(lanes, step)                                                                    \
  12 * (lanes), [](int64_t turns) {                                                                \
    asm volatile("vzeroall\n1:\n.irp sum,4,5,6,7,8,9,10,11,12,13,14,15\n" step "\n.endr\n"         \
                 "dec %0\njnz 1b\nvzeroupper"                                                      \
                 : "+r"(turns) :                                                                   \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",   \
                   "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                  \
  }
#define ANELM_FMA(r) "vfmadd231ps %%" r "0, %%" r "1, %%" r "\\sum"
#define ANELM_PAIRS(r) "vpmaddubsw %%" r "0, %%" r "1, %%" r "2\n"
#define ANELM_NARROW(r) ANELM_PAIRS(r) "vpaddw %%" r "2, %%" r "\\sum, %%" r "\\sum"
#define ANELM_INT8(r) \
  ANELM_PAIRS(r) "vpmaddwd %%" r "0, %%" r "2, %%" r "2\nvpaddd %%" r "2, %%" r "\\sum, %%" r "\\sum"
#define ANELM_VNNI "vpdpbusd %%zmm0, %%zmm1, %%zmm\\sum"

const std::array<Loop, 9> kLoops = {{
    {"avx2", Operands::kFloat, ANELM_LOOP(8, ANELM_FMA("ymm"))},
    {"avx2", Operands::kInt8, ANELM_LOOP(32, ANELM_INT8("ymm"))},
    {"avx2", Operands::kNarrow, ANELM_LOOP(32, ANELM_NARROW("ymm"))},
    {"avx512", Operands::kFloat, ANELM_LOOP(16, ANELM_FMA("zmm"))},
    {"avx512", Operands::kInt8, ANELM_LOOP(64, ANELM_INT8("zmm"))},
    {"avx512", Operands::kNarrow, ANELM_LOOP(64, ANELM_NARROW("zmm"))},
    {"avx512-vnni", Operands::kFloat, ANELM_LOOP(16, ANELM_FMA("zmm"))},
    {"avx512-vnni", Operands::kInt8, ANELM_LOOP(64, ANELM_VNNI)},
    {"avx512-vnni", Operands::kNarrow, ANELM_LOOP(64, ANELM_VNNI)},
}};

#elif defined(__aarch64__)

#define ANELM_EACH_SUM(step) \
  ".irp sum,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" step "\n.endr\n"
#define ANELM_LOOP(lanes, step)                                                                    \
  16 * (lanes), [](int64_t turns) {                                                                \
    asm volatile("movi v0.4s, #0\n" ANELM_EACH_SUM("movi v\\sum\\().4s, #0")                       \
                 "1:\n" ANELM_EACH_SUM(step) "subs %0, %0, #1\nb.ne 1b"                            \
                 : "+r"(turns) :                                                                   \
                 : "cc", "v0", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24",      \
                   "v25", "v26", "v27", "v28", "v29", "v30", "v31");                               \
  }
// sdot vSUM.4s, v0.16b, v0.16b, which an assembler knows by name only for some targets.
#define ANELM_DOT ".inst 0x4e809400 + \\sum"

const std::array<Loop, 3> kLoops = {{
    {"neon-dot", Operands::kFloat, ANELM_LOOP(4, "fmla v\\sum\\().4s, v0.4s, v0.4s")},
    {"neon-dot", Operands::kInt8, ANELM_LOOP(16, ANELM_DOT)},
    {"neon-dot", Operands::kNarrow, ANELM_LOOP(16, ANELM_DOT)},
}};

#else

const std::array<Loop, 0> kLoops = {};

#endif
// clang-format on

}  // namespace

double MeasureReading(int64_t bytes, int threads) {
  const size_t share = (bytes / sizeof(Line) / threads / 8 + 1) * 8;
  const Buffer lines = Allocate(share * threads);
  const size_t size = share * threads * sizeof(Line);
  // Enough that starting the threads does not show.
  const size_t passes = 1 + 500'000'000 / size;
  std::atomic<uint64_t> kept = 0;  // so that the compiler keeps the loads
  double best = 0;
  for (const auto read : {Read<1, 16>, Read<4, 0>, Read<4, 16>, Read<8, 0>, Read<8, 8>}) {
    const double seconds = BestTime(threads, [&](int thread) {
      for (size_t pass = 0; pass < passes; ++pass)
        kept += read(lines.get() + thread * share, share);
    });
    best = std::max(best, static_cast<double>(passes * size) / seconds);
  }
  return best;
}

double MeasureArithmetic(std::string_view kernels, Operands operands, int threads) {
  constexpr int64_t kTurns = 10'000'000;
  for (const Loop& loop : kLoops) {
    if (loop.kernels != kernels || loop.operands != operands) continue;
    const double seconds = BestTime(threads, [&](int) { loop.run(kTurns); });
    return static_cast<double>(kTurns * loop.multiply_adds * threads) / seconds;
  }
  return 0;
}

}  // namespace anelm_bench
