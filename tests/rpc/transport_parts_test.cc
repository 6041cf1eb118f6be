#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <set>
#include <string>

#include "anelm/v1/errors.pb.h"
#include "daemon/rpc/elastic_pool.h"
#include "daemon/rpc/status_text.h"
#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

TEST(ReasonTest, TheDaemonAndTheProtoNameTheSameReasons) {
  std::set<std::string> ours;
  for (int value = 0; value <= UINT8_MAX; ++value) {  // one that is no reason reads as INTERNAL
    ours.insert(fmt::format("ERROR_REASON_{}", ReasonName(static_cast<Reason>(value))));
  }
  std::set<std::string> published;
  const auto* reasons = anelm::v1::ErrorReason_descriptor();
  for (int i = 0; i < reasons->value_count(); ++i) published.emplace(reasons->value(i)->name());
  published.erase("ERROR_REASON_UNSPECIFIED");
  EXPECT_THAT(ours, testing::ContainerEq(published));
}

TEST(StatusTextTest, ReplacesEachByteThatIsInNoCharacter) {
  EXPECT_EQ(SendableStatusText("a é € \U0010FFFF"), "a é € \U0010FFFF");
  EXPECT_EQ(SendableStatusText("caf\xE9!"), "caf\uFFFD!");
  EXPECT_EQ(SendableStatusText("\xE2\x82"), "\uFFFD\uFFFD");                      // cut short
  EXPECT_EQ(SendableStatusText("\xC0\xAF"), "\uFFFD\uFFFD");                      // overlong
  EXPECT_EQ(SendableStatusText("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");            // a surrogate
  EXPECT_EQ(SendableStatusText("\xF4\x90\x80\x80"), "\uFFFD\uFFFD\uFFFD\uFFFD");  // past the last
}

TEST(StatusTextTest, CutsALongTextInTheMiddleBetweenCharacters) {
  for (std::string pad; pad.size() < 3; pad += '.') {
    std::string text = "cause" + pad;
    for (int i = 0; i < 1000; ++i) text += "€";
    const std::string sent = SendableStatusText(text + pad + "remedy");
    EXPECT_LE(sent.size(), kMaxStatusTextBytes);
    EXPECT_THAT(sent, testing::StartsWith("cause"));
    EXPECT_THAT(sent, testing::HasSubstr("€ [...] €"));
    EXPECT_THAT(sent, testing::EndsWith("remedy"));
  }
}

TEST(ElasticPoolTest, TasksThatBlockDoNotHoldUpOthers) {
  constexpr int kTasks = 20;
  std::latch all_running(kTasks);
  std::atomic<int> finished = 0;
  ElasticPool pool(std::chrono::hours(1));
  for (int i = 0; i < kTasks; ++i) {
    ASSERT_TRUE(test::IsOk(pool.Run([&] {
      all_running.arrive_and_wait();
      ++finished;
    })));
  }
  pool.Drain();
  EXPECT_EQ(finished, kTasks);
}

TEST(ElasticPoolTest, LosesNoTaskToAThreadThatIsEnding) {
  std::atomic<int> finished = 0;
  ElasticPool pool(std::chrono::milliseconds(0));
  for (int i = 0; i < 1000; ++i) ASSERT_TRUE(test::IsOk(pool.Run([&] { ++finished; })));
  pool.Drain();
  EXPECT_EQ(finished, 1000);
}

}  // namespace
}  // namespace anelmd
