#include "daemon/rpc/request_registry.h"

#include <gmock/gmock.h>

#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using test::IsOk;
using testing::FieldsAre;

class FakeCall final : public Call {
 public:
  explicit FakeCall(Caller caller) : caller_(std::move(caller)) {}

  [[nodiscard]] const Peer& peer() const override { return peer_; }
  [[nodiscard]] const Caller& caller() const override { return caller_; }
  [[nodiscard]] const char* method() const override { return "Generate"; }
  [[nodiscard]] const std::string& app() const override { return caller_.app; }
  [[nodiscard]] const Cancellation& cancellation() const override { return cancellation_; }
  Aborter aborter() override {
    return [this](const absl::Status& why) { aborted = why; };
  }
  void AtEnd(Observer observer) override { end = std::move(observer); }

  absl::Status aborted;
  Observer end;

 private:
  Caller caller_;
  Peer peer_;
  Cancellation cancellation_;
};

class RequestRegistryTest : public testing::Test {
 protected:
  Activity OfApp() { return registry_.Work().apps.VisibleTo(ada_).at({501, "notes"}); }

  const Caller ada_{501, "notes", "notes"}, bob_{502, "mail", "mail"}, root_{0, "ctl", "ctl", true};
  RequestRegistry::Clock::time_point now_;
  RequestRegistry registry_{[this] { return now_; }};
};

TEST_F(RequestRegistryTest, CountsGrowDuringAReplyAndTimesAreKept) {
  FakeCall call(ada_);
  TrackedRequest& request = registry_.Enter(call, {"alias", "diary", Priority::kInteractive});
  request.Start({"org/model", 100, 30});
  request.Watch()({Progress::Stage::kReadingPrompt, 50, 100});
  EXPECT_THAT(OfApp(), FieldsAre(1, 1, 0, 20, 30, 0, 0, 0));
  EXPECT_EQ(registry_.List(ada_).at(0).progress->done, 50);

  now_ += 2s;
  request.AddGeneratedTokens(1);
  now_ += 1s;
  request.AddGeneratedTokens(4);
  const RequestInfo info = registry_.List(ada_).at(0);
  EXPECT_EQ(info.model, "org/model");
  EXPECT_EQ(info.age, 3s);
  EXPECT_FALSE(info.progress.has_value());
  EXPECT_THAT(OfApp(), FieldsAre(1, 1, 0, 70, 30, 5, 0, 0));

  call.end(absl::OkStatus());
  EXPECT_TRUE(registry_.List(ada_).empty());
  const WorkDone work = registry_.Work();
  EXPECT_THAT(work.models.VisibleTo(ada_).at({501, "org/model"}),
              FieldsAre(0, 1, 0, 70, 30, 5, 0, 0));
  EXPECT_EQ(work.time_to_first_token.at(Priority::kInteractive).sum, 2);
  EXPECT_EQ(work.time_per_token.at(Priority::kInteractive).sum, 1);
  EXPECT_EQ(work.duration_by_method.at("Generate").sum, 3);
}

TEST_F(RequestRegistryTest, ACancelIsNoFailureAndAnUnknownModelGetsNoRow) {
  for (const Reason reason : {Reason::kCancelled, Reason::kModelNotFound}) {
    FakeCall call(ada_);
    registry_.Enter(call, {.model = "no/such"});
    call.end(MakeError(reason, ""));
  }
  EXPECT_THAT(OfApp(), FieldsAre(0, 2, 1, 0, 0, 0, 0, 0));
  EXPECT_TRUE(registry_.Work().models.VisibleTo(root_).empty());
}

TEST_F(RequestRegistryTest, OnlyItsUserAndAdminsSeeOrCancelARequest) {
  FakeCall call(ada_);
  registry_.Enter(call, {.session = "diary"});
  const uint64_t id = registry_.List(ada_).at(0).id;
  EXPECT_EQ(registry_.List(ada_).at(0).session, "diary");
  EXPECT_EQ(registry_.List(root_).at(0).session, "");
  EXPECT_TRUE(registry_.List(bob_).empty());
  EXPECT_TRUE(FailsWith(registry_.Cancel(bob_, id), Reason::kRequestNotFound));
  EXPECT_TRUE(call.aborted.ok());
  EXPECT_TRUE(IsOk(registry_.Cancel(root_, id)));
  EXPECT_TRUE(FailsWith(call.aborted, Reason::kCancelled, "cancelled by an admin, user 0"));
  EXPECT_THAT(call.aborted.ToString(), testing::Not(testing::HasSubstr("ctl")));
}

TEST_F(RequestRegistryTest, IdsDoNotTellOfOtherUsersRequests) {
  std::list<FakeCall> calls;
  for (const Caller& caller : {ada_, bob_, root_, ada_})
    registry_.Enter(calls.emplace_back(caller));
  EXPECT_EQ(registry_.List(ada_).at(1).id, registry_.List(ada_).at(0).id + 1);
  EXPECT_NE(registry_.List(bob_).at(0).id, registry_.List(ada_).at(0).id);
}

TEST(ActivityTableTest, StaysBoundedLosesNoCountAndKeepsUsersApart) {
  ActivityTable table;
  for (uint32_t uid = 1; uid <= 100; ++uid) {
    for (int name = 0; name < 100; ++name) ++table.Row(uid, std::to_string(name)).requests;
  }
  const auto total = [](const ActivityTable::Rows& rows) {
    Activity sum;
    for (const auto& row : rows) sum += row.second;
    return sum.requests;
  };
  const ActivityTable::Rows all = table.VisibleTo({.admin = true});
  EXPECT_LE(all.size(), ActivityTable::kMaxRows + 2);
  EXPECT_EQ(total(all), 100 * 100);
  EXPECT_EQ(total(table.VisibleTo({.uid = 1})), 100);
  EXPECT_EQ(table.VisibleTo({.uid = 1}).at({1, "(others)"}).requests, 100 - 64);
}

TEST(PrometheusTextTest, EscapesLabelsAndAddsUpBuckets) {
  Histogram histogram;
  histogram.Add(0.5, 2);
  histogram.Add(1000);
  PrometheusText out;
  out.Family("t", "histogram", "Help.").Add({{"app", "a\\\"}\nb"}}, histogram);
  for (const char* line :
       {R"(t_bucket{app="a\\\"}\nb",le="0.25"} 0)", R"(t_bucket{app="a\\\"}\nb",le="0.5"} 2)",
        R"(t_bucket{app="a\\\"}\nb",le="+Inf"} 3)", R"(t_count{app="a\\\"}\nb"} 3)"}) {
    EXPECT_THAT(out.text(), testing::HasSubstr(fmt::format("\n{}\n", line)));
  }
}

}  // namespace
}  // namespace anelmd
