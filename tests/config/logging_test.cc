#include "daemon/config/logging.h"

#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::IsOk;

class LoggingTest : public testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(IsOk(StartLogging({}))); }

  absl::Status Start() {
    RETURN_IF_ERROR(
        StartLogging({.file = path_, .file_bytes = 1000, .take_standard_error = false}));
    return SetLogLevel("info");
  }

  test::TempDir folder_;
  fs::path path_ = folder_.path() / "logs/anelmd.log";
};

TEST_F(LoggingTest, ThreePrivateFilesHoldTheNewestLinesInOrder) {
  for (int line = 0; line < 200; ++line) {
    if (line % 70 == 0) {
      ASSERT_TRUE(IsOk(Start()));  // as after a restart
    }
    spdlog::info("line {}.", line);
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(path_.parent_path()), {}), 3);
  std::string kept;
  for (const char* suffix : {".2", ".1", ""}) {
    const fs::path file = path_.native() + suffix;
    EXPECT_LE(fs::file_size(file), 1000);
    EXPECT_EQ(static_cast<int>(fs::status(file).permissions()), 0600);
    kept += test::Slurp(file);
  }
  size_t place = 0;
  for (int line = 150; line < 200; ++line) {
    place = kept.find(fmt::format("line {}.\n", line), place);
    ASSERT_NE(place, std::string::npos) << line;
  }
}

TEST_F(LoggingTest, ARemovedFileComesBack) {
  ASSERT_TRUE(IsOk(Start()));
  fs::remove_all(path_.parent_path());
  spdlog::info("again");
  EXPECT_THAT(test::Slurp(path_), testing::EndsWith(" info again\n"));
}

TEST_F(LoggingTest, NoMessageForgesALineOrCommandsATerminal) {
  ASSERT_TRUE(IsOk(Start()));
  spdlog::info("loaded {}", "é\n2030-01-01 00:00:00.000 error \x1B[2J\u009B\r\x7F£");
  EXPECT_THAT(test::Slurp(path_),
              testing::EndsWith(R"( info loaded é\x0a2030-01-01 00:00:00.000 error )"
                                R"(\x1b[2J\u009b\x0d\x7f£)"
                                "\n"));
}

TEST_F(LoggingTest, OnlyARegularFileIsTaken) {
  fs::create_directories(path_);
  EXPECT_TRUE(FailsWith(Start(), Reason::kIoFailed, "not a regular file", "log_file"));
}

TEST_F(LoggingTest, EveryLevelReadsBackAndABadOneChangesNothing) {
  for (const char* level : kLogLevels) {
    ASSERT_TRUE(IsOk(SetLogLevel(level)));
    EXPECT_TRUE(FailsWith(SetLogLevel("loud"), Reason::kInvalidRequest, "'loud'", "debug"));
    EXPECT_EQ(LogLevel(), level);
  }
}

}  // namespace
}  // namespace anelmd
