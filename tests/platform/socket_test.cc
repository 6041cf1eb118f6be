#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "daemon/platform/listening_socket.h"
#include "daemon/platform/peer.h"
#include "daemon/platform/socket_watcher.h"
#include "daemon/platform/thread.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using test::FailsWith;
using test::IsOk;
using test::Must;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

// A socket on which `bind` or `connect` has succeeded, or else none.
UniqueFd Attached(const fs::path& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  path.native().copy(address.sun_path, sizeof(address.sun_path) - 1);
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM, 0));
  if (attach(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) fd.Reset();
  return fd;
}

int ModeOf(const fs::path& path) { return static_cast<int>(fs::status(path).permissions()); }

class SocketTest : public testing::Test {
 protected:
  test::TempDir folder_;
  fs::path path_ = folder_.path() / "a.sock";
};

TEST_F(SocketTest, MakesAPrivateFolderAndRemovesItsSocketOnClose) {
  const fs::path path = folder_.path() / "one/two/a.sock";
  auto listener = Must(ListeningSocket::Open(path));
  EXPECT_EQ(ModeOf(path), 0600);
  EXPECT_EQ(ModeOf(path.parent_path()), 0700);
  EXPECT_TRUE(Attached(path, connect).valid());
  listener.reset();
  EXPECT_FALSE(fs::exists(path));
  EXPECT_TRUE(IsOk(ListeningSocket::Open(path)));
}

TEST_F(SocketTest, ASharedSocketCanBeReachedWhateverTheUmask) {
  const fs::path path = folder_.path() / "shared/a.sock";
  const mode_t previous = umask(077);
  const auto listener = ListeningSocket::Open(path, 0666);
  umask(previous);
  EXPECT_EQ(ModeOf(path), 0666);
  EXPECT_EQ(ModeOf(path.parent_path()), 0755);
}

TEST_F(SocketTest, ReplacesAStaleSocket) {
  ASSERT_TRUE(Attached(path_, bind).valid());
  const auto listener = Must(ListeningSocket::Open(path_));
  EXPECT_TRUE(Attached(path_, connect).valid());
}

TEST_F(SocketTest, RefusesBesideAListenerThatHoldsNoLock) {
  const UniqueFd other = Attached(path_, bind);
  ASSERT_EQ(listen(other.get(), 8), 0);
  EXPECT_TRUE(FailsWith(ListeningSocket::Open(path_), Reason::kIoFailed, "already running"));
  EXPECT_TRUE(Attached(path_, connect).valid());
}

TEST_F(SocketTest, ExactlyOneOfSeveralStartingAtOnceWins) {
  for (int round = 0; round < 50; ++round) {
    ASSERT_TRUE(Attached(path_, bind).valid());
    std::vector<absl::StatusOr<std::unique_ptr<ListeningSocket>>> results(4);
    std::vector<Thread> threads;
    threads.reserve(results.size());
    for (auto& result : results) {
      threads.push_back(
          Must(Thread::Start("rival", [&] { result = ListeningSocket::Open(path_); })));
    }
    threads.clear();
    int winners = 0;
    for (const auto& result : results) {
      winners += result.ok() ? 1 : 0;
      EXPECT_TRUE(result.ok() || FailsWith(result, Reason::kIoFailed, "already running"));
    }
    ASSERT_EQ(winners, 1);
    ASSERT_TRUE(Attached(path_, connect).valid());
  }
}

TEST_F(SocketTest, NeverRemovesWhatIsNotItsSocket) {
  auto listener = Must(ListeningSocket::Open(path_));
  fs::remove(path_);
  folder_.Write("a.sock", "precious");
  listener.reset();
  EXPECT_TRUE(FailsWith(ListeningSocket::Open(path_), Reason::kIoFailed, "not a socket"));
  EXPECT_EQ(test::Slurp(path_), "precious");
}

TEST_F(SocketTest, ExplainsAPathThatIsTooLong) {
  std::string path = path_;
  path.resize(103, 'x');
  EXPECT_TRUE(IsOk(ListeningSocket::Open(path)));
  EXPECT_TRUE(FailsWith(ListeningSocket::Open(path + "x"), Reason::kInvalidRequest, "104 bytes",
                        "limit is 103", "--socket"));
}

TEST_F(SocketTest, KnowsWhoConnected) {
  const auto listener = Must(ListeningSocket::Open(path_));
  EXPECT_FALSE(Must(listener->Accept()).valid());
  const UniqueFd client = Attached(path_, connect);
  const Peer peer = Must(IdentifyPeer(Must(listener->Accept()).get()));
  EXPECT_EQ(peer.uid, geteuid());
  EXPECT_EQ(peer.pid, getpid());
  EXPECT_EQ(peer.executable.filename(), "platform_test");
}

TEST_F(SocketTest, TheWatcherReportsEachChangeOfInterestOnce) {
  const auto listener = Must(ListeningSocket::Open(path_));
  UniqueFd client = Attached(path_, connect);
  const UniqueFd served = Must(listener->Accept());
  SocketWatcher watcher = Must(SocketWatcher::Create());

  ASSERT_EQ(write(client.get(), "x", 1), 1);
  ASSERT_TRUE(IsOk(watcher.Watch(served.get(), SocketWatcher::Interest::kInputOrHangUp)));
  EXPECT_THAT(watcher.Wait(0ms), ElementsAre(FieldsAre(served.get(), false)));
  EXPECT_THAT(watcher.Wait(0ms), IsEmpty());

  ASSERT_TRUE(IsOk(watcher.Watch(served.get(), SocketWatcher::Interest::kHangUp)));
  ASSERT_EQ(write(client.get(), "x", 1), 1);
  EXPECT_THAT(watcher.Wait(0ms), IsEmpty());
  client.Reset();
  EXPECT_THAT(watcher.Wait(std::nullopt), ElementsAre(FieldsAre(served.get(), true)));

  watcher.Wake();
  EXPECT_THAT(watcher.Wait(std::nullopt), IsEmpty());
}

}  // namespace
}  // namespace anelmd
