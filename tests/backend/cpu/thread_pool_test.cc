#include "daemon/backend/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "tests/support/status_matchers.h"

namespace anelmd::cpu {
namespace {

TEST(ThreadPoolTest, RunsEachTaskOnceEvenWithTwoCallers) {
  const auto pool = test::Must(ThreadPool::Create(3));
  const auto call = [&] {
    for (int job = 0; job < 2000; ++job) {
      std::vector<int> runs(job % 9);
      pool->Run(job % 9, [&](int task, int /*thread*/) { ++runs[task]; });
      ASSERT_EQ(runs, std::vector<int>(job % 9, 1));
    }
  };
  std::thread other(call);
  call();
  other.join();
}

TEST(ThreadPoolTest, EveryThreadJoinsInUnderItsOwnNumber) {
  const auto pool = test::Must(ThreadPool::Create(4));
  std::latch all_running(4);
  std::vector<int> tasks_by_thread(4);
  pool->Run(4, [&](int /*task*/, int thread) {
    ++tasks_by_thread[thread];
    all_running.arrive_and_wait();
  });
  EXPECT_EQ(tasks_by_thread, std::vector<int>(4, 1));
}

TEST(ThreadPoolTest, OthersFinishTheShareOfAThreadThatIsHeldUp) {
  const auto pool = test::Must(ThreadPool::Create(2));
  for (const int held : {0, 5}) {  // the first of each share
    std::latch others(9);
    std::vector<int> runs(10);
    pool->Run(10, [&](int task, int /*thread*/) {
      ++runs[task];
      task == held ? others.wait() : others.count_down();
    });
    EXPECT_EQ(runs, std::vector<int>(10, 1));
  }
}

}  // namespace
}  // namespace anelmd::cpu
