// Calls that reach the daemon more than once: retries, and the rounds of the tool loop.

#include <gmock/gmock.h>

#include <atomic>
#include <future>
#include <string>
#include <vector>

#include "anelm/anelm.h"
#include "client/cpp/retry.h"
#include "tests/client/sdk_fixture.h"

namespace anelm::test {
namespace {

using ::testing::ElementsAre;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

class SdkRepeatTest : public SdkTest {
 protected:
  // The first `failures` replies send `event` and are lost. Later ones say "ok".
  void Lose(int failures, const std::string& event = "progress {}") {
    daemon_->OnGenerate([this, failures, event](auto& /*context*/, auto& writer) {
      ids_.push_back(daemon_->Last<v1::GenerateRequest>().request_id());
      if (tries_++ < failures) {
        writer.Write(Parse<v1::GenerateResponse>(event));
        return grpc::Status(grpc::StatusCode::UNAVAILABLE, "gone");
      }
      writer.Write(Parse<v1::GenerateResponse>(R"(delta { text: "ok" })"));
      writer.Write(Parse<v1::GenerateResponse>("result {}"));
      return grpc::Status::OK;
    });
  }

  // Every reply calls these tools.
  void CallTools(const std::string& first, const std::string& second) {
    Stream({"delta { tool_calls { id: 'a' name: '" + first + "' arguments_json: '{}' } }",
            "delta { tool_calls { index: 1 id: 'b' name: '" + second + "' arguments_json: '{}' } }",
            "result { finish_reason: FINISH_REASON_TOOL_CALLS }"});
  }

  std::atomic<int> tries_ = 0;
  std::vector<std::string> ids_;
  Client patient_{{.socket = socket_, .reconnect_timeout = 1h}};
};

TEST_F(SdkRepeatTest, ATurnIsRepeatedUnderOneIdAndTheNextHasAnother) {
  daemon_->Answer<v1::CreateSessionResponse>(R"(session { id: "s" kind: SESSION_KIND_CHAT })");
  const Session session = patient_.CreateSession("m");
  Lose(1);
  EXPECT_EQ(session.Send("Hi").Wait().text, "ok");
  session.Send("Hi").Wait();
  ASSERT_EQ(ids_.size(), 3U);
  EXPECT_NE(ids_[0], "");
  EXPECT_EQ(ids_[1], ids_[0]);
  EXPECT_NE(ids_[2], ids_[0]);
}

TEST_F(SdkRepeatTest, AReplyThatHasBegunIsNotRepeated) {
  Lose(1, R"(delta { text: "a" })");
  EXPECT_EQ(ErrorOf([&] { patient_.Generate("m", "Hi").Wait(); }).reason(),
            Reason::kConnectionLost);
  EXPECT_EQ(tries_, 1);
}

TEST_F(SdkRepeatTest, ARequestThatKillsEveryDaemonIsGivenUp) {
  Lose(100);
  EXPECT_EQ(ErrorOf([&] { patient_.Generate("m", "Hi").Wait(); }).reason(),
            Reason::kConnectionLost);
  EXPECT_EQ(tries_, 3);
}

TEST_F(SdkRepeatTest, OnlyADaemonThatWasOnceReachedIsWaitedFor) {
  daemon_.reset();
  EXPECT_EQ(ErrorOf([&] { (void)patient_.GetStatus(); }).reason(), Reason::kNoDaemon);
  daemon_.emplace(socket_);
  (void)patient_.GetStatus();
  daemon_.reset();
  auto caller = std::async(std::launch::async, [&] { return patient_.GetStatus(); });
  EXPECT_EQ(caller.wait_for(50ms), std::future_status::timeout);
  daemon_.emplace(socket_);
  EXPECT_NO_THROW(caller.get());
}

TEST_F(SdkRepeatTest, ATimeoutOrACancelEndsTheWait) {
  (void)patient_.GetStatus();
  daemon_.reset();
  EXPECT_THROW((void)patient_.GetStatus({.timeout = 20ms}), Error);
  const CancelToken token;
  auto caller = std::async(std::launch::async, [&] {
    return ErrorOf([&] { (void)patient_.GetStatus({.cancel = token}); });
  });
  EXPECT_EQ(caller.wait_for(50ms), std::future_status::timeout);
  token.Cancel();
  EXPECT_EQ(caller.get().reason(), Reason::kCancelled);
}

TEST(RetryTest, ABusySessionIsTriedAgainOnlyJustAfterTheClientsOwnHangUp) {
  const Error busy(Code::kAborted, Reason::kSessionBusy, "busy");
  const auto now = internal::Retry::Clock::now();
  internal::Retry retry(1h, std::nullopt, std::nullopt);
  EXPECT_THROW(retry.Recover(busy, false, {}), Error);
  EXPECT_THROW(retry.Recover(busy, false, {.hung_up_at = now - 1min}), Error);
  // Ahead of the clock, so that no stall of this test can age it.
  EXPECT_NO_THROW(retry.Recover(busy, false, {.hung_up_at = now + 1h}));
}

TEST_F(SdkRepeatTest, TheLoopKeepsTheStartOfItsFirstReply) {
  CallTools("known", "known");
  const Function known = {{"known"}, [](const std::string& json) { return json; }};
  Reply loop =
      RunTools(client_, "m", "Hi", {known}, {.generate = {.reply_start = "Well"}, .max_rounds = 1});
  EXPECT_THROW(loop.Wait(), Error);
  const auto last = daemon_->Last<v1::GenerateRequest>();
  EXPECT_EQ(last.input().chat().messages(1).parts(0).text(), "Well");
  EXPECT_EQ(last.reply_start(), "");
}

TEST_F(SdkRepeatTest, TheLoopLeavesACallWithoutCodeToItsCaller) {
  CallTools("known", "unknown");
  const Function known = {{"known"}, [](const std::string& json) { return json; }};
  EXPECT_EQ(RunTools(client_, "m", "Hi", {known}).Wait().tool_calls.at(1).name, "unknown");
  EXPECT_EQ(daemon_->Last<v1::GenerateRequest>().input().chat().messages_size(), 1);
}

TEST_F(SdkRepeatTest, TheLoopAnswersEachCallAndForcesOnlyItsFirstReply) {
  CallTools("known", "known");
  std::vector<std::string> seen;
  Reply loop = RunTools(
      client_, "m", "Hi", {{{"known"}, [](const std::string& json) { return "got " + json; }}},
      {.generate = {.tool_use = {.name = "known"}},
       .max_rounds = 1,
       .on_message = [&](const Message& one) { seen.push_back(one.tool_call_id + one.text); }});
  EXPECT_EQ(ErrorOf([&] { loop.Wait(); }).reason(), Reason::kToolRoundsExceeded);
  EXPECT_THAT(seen, ElementsAre("", "agot {}", "bgot {}", ""));
  const auto last = daemon_->Last<v1::GenerateRequest>();
  EXPECT_EQ(last.input().chat().messages_size(), 4);
  EXPECT_EQ(last.tool_use().name(), "");
}

TEST_F(SdkRepeatTest, ACancelledLoopRunsNoMoreTools) {
  CallTools("stop", "stop");
  const CancelToken token;
  const Function stop = {{"stop"}, [&](const std::string& /*json*/) {
                           token.Cancel();
                           return std::to_string(++tries_);
                         }};
  Reply loop = RunTools(client_, "m", "Hi", {stop}, {}, {.cancel = token});
  EXPECT_EQ(ErrorOf([&] { loop.Wait(); }).reason(), Reason::kCancelled);
  EXPECT_EQ(tries_, 1);
  EXPECT_EQ(daemon_->calls(), 1);
}

}  // namespace
}  // namespace anelm::test
