#include "daemon/platform/heap.h"

#include <gtest/gtest.h>

#include <malloc.h>

#include <latch>
#include <semaphore>
#include <string>
#include <thread>
#include <vector>

#include "daemon/base/units.h"

namespace anelmd {
namespace {

TEST(HeapTest, ThreadsThatTakeTurnsDoNotEachKeepWhatTheyFreed) {
  const size_t before = mallinfo2().arena;
  if (before == 0) GTEST_SKIP() << "a sanitizer has replaced glibc's heap";
  KeepHeapLean();

  constexpr int kThreads = 32;
  std::binary_semaphore turn_over(0);
  std::latch measured(1);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      EXPECT_EQ(std::vector(64, std::string(16 * kKiB, 'x')).back().back(), 'x');  // a mebibyte
      turn_over.release();
      measured.wait();
    });
    turn_over.acquire();
  }
  EXPECT_LT(mallinfo2().arena, before + 6 * kMiB);
  measured.count_down();
}

}  // namespace
}  // namespace anelmd
