#include "daemon/platform/child_process.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "daemon/platform/neural_engine.h"
#include "daemon/platform/shared_memory.h"
#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

using test::FailsWith;
using test::Must;

struct Outcome {
  std::string output;
  std::string ending;
};

Outcome RunShell(const std::string& script, std::span<const int> descriptors = {}) {
  auto [ours, theirs] = Must(SocketPair());
  ChildProcess child =
      Must(ChildProcess::Spawn("/bin/sh", {"-c", script}, theirs.get(), descriptors));
  theirs.Reset();
  Outcome outcome;
  for (char c = 0; read(ours.get(), &c, 1) == 1;) outcome.output += c;
  outcome.ending = child.End();
  return outcome;
}

TEST(ChildProcessTest, GivesBothOutputsAndTheExitStatus) {
  const Outcome outcome = RunShell("cat; echo one; echo two >&2; exit 3");
  EXPECT_EQ(outcome.output, "one\ntwo\n");
  EXPECT_EQ(outcome.ending, "exited with status 3");
}

TEST(ChildProcessTest, InheritsOnlyTheDescriptorsThatItIsGiven) {
  const auto [ours, theirs] = Must(SocketPair());
  const UniqueFd stray(fcntl(ours.get(), F_DUPFD, 40));
  const std::string script =
      fmt::format("printf x >&3; [ -e /dev/fd/3 ] && [ ! -e /dev/fd/{} ]", stray.get());
  ASSERT_EQ(RunShell(script, std::array{theirs.get()}).ending, "exited with status 0");
  char c = 0;
  EXPECT_EQ(read(ours.get(), &c, 1), 1);
  EXPECT_EQ(c, 'x');
}

TEST(ChildProcessTest, HearsSignalsThatItsParentBlocksOrIgnores) {
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &term, nullptr);
  const auto handler = std::signal(SIGTERM, SIG_IGN);
  const Outcome outcome = RunShell("kill -TERM $$");
  std::signal(SIGTERM, handler);
  pthread_sigmask(SIG_UNBLOCK, &term, nullptr);
  EXPECT_EQ(outcome.ending, "died of signal 15 (SIGTERM)");
}

TEST(ChildProcessTest, IsOutOfTheTerminalsReachAndEndsWithItsOwner) {
  const auto [ours, theirs] = Must(SocketPair());
  pid_t pid = 0;
  {
    const ChildProcess child = Must(ChildProcess::Spawn("/bin/sleep", {"60"}, theirs.get(), {}));
    pid = child.pid();
    EXPECT_EQ(getpgid(pid), pid);
  }
  EXPECT_NE(kill(pid, 0), 0);
}

TEST(SharedMemoryTest, TwoMappingsSeeEachOthersWrites) {
  const auto first = Must(SharedMemory::Create(100'000));
  const auto second = Must(SharedMemory::Map(UniqueFd(dup(first->fd())), 100'000));
  EXPECT_EQ(second->data()[99'999], std::byte{0});
  first->data()[99'999] = std::byte{7};
  EXPECT_EQ(second->data()[99'999], std::byte{7});
  EXPECT_TRUE(FailsWith(SharedMemory::Map(UniqueFd(dup(first->fd())), 1'000'000), Reason::kInternal,
                        "1000000"));
  EXPECT_EQ(Must(SharedMemory::Create(0))->size(), 0);
}

TEST(ThisMachineTest, KnowsItsExecutableChipAndBuild) {
  EXPECT_EQ(Must(ThisExecutable()).filename(), "platform_test");
  EXPECT_NE(ChipName(), "");
  EXPECT_THAT(OsBuild(), ::testing::ContainsRegex("^[0-9]"));
}

}  // namespace
}  // namespace anelmd
