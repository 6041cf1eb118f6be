#include "daemon/base/files.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <array>

#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

using test::FailsWith;
using test::Must;

TEST(FilesTest, AFileCutAfterOpeningGivesAnError) {
  const test::TempDir dir;
  const auto path = dir.Write("weights", "0123456789");
  const auto file = Must(OpenFile(path));
  std::filesystem::resize_file(path, 4);
  std::array<std::byte, 8> bytes{};
  EXPECT_TRUE(FailsWith(file->ReadAt(0, bytes), Reason::kIoFailed, "ends before byte 5"));
}

TEST(FilesTest, APipeIsRefusedWithoutWaitingForAWriter) {
  const test::TempDir dir;
  ASSERT_EQ(mkfifo((dir.path() / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(FailsWith(OpenFile(dir.path() / "pipe"), Reason::kIoFailed, "not a regular file"));
}

TEST(FilesTest, ReadingStopsAtTheLimit) {
  const test::TempDir dir;
  const auto path = dir.Write("file", "12345");
  EXPECT_EQ(Must(ReadFile(path, 5)), "12345");
  EXPECT_TRUE(FailsWith(ReadFile(path, 4), Reason::kLimitExceeded, "5 B", "4 B"));
}

TEST(FilesTest, AFailedAtomicWriteLeavesNoDraft) {
  const test::TempDir dir;
  dir.Write("folder/child", "x");
  EXPECT_TRUE(FailsWith(WriteFileAtomically(dir.path() / "folder", "y"), Reason::kIoFailed));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(dir.path()), {}), 1);
}

}  // namespace
}  // namespace anelmd
