#include "daemon/rpc/admission.h"

#include <gmock/gmock.h>

#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

using test::FailsWith;
using test::IsOk;
using test::Must;

constexpr Reason kLimit = Reason::kLimitExceeded;
constexpr Urgency kOrdinary = Urgency::kOrdinary;

Caller App(const std::string& executable, uint32_t uid = 501) {
  return {uid, executable, executable};
}

TEST(AdmissionTest, CallsCountForTheLabelTheExecutableAndTheUser) {
  Limits limits{.calls_per_user = 3, .calls_per_app = 2};
  limits.apps["indexer"].calls = 1;
  Admission admission(limits);
  admission.Connect(1, App("python"));
  admission.Connect(2, App("mail"));
  admission.Connect(3, App("python", 502));
  const Caller indexer{501, "indexer", "python"};

  const Admission::Place first = Must(admission.BeginCall(1, indexer, kOrdinary));
  EXPECT_TRUE(FailsWith(admission.BeginCall(1, indexer, kOrdinary), kLimit, "the app 'indexer'",
                        "apps.\"indexer\".calls"));
  EXPECT_TRUE(IsOk(admission.BeginCall(1, App("python"), kOrdinary)));
  EXPECT_TRUE(FailsWith(admission.BeginCall(1, {501, "fresh label", "python"}, kOrdinary), kLimit,
                        "the app 'python'", "limits.calls_per_app"));
  EXPECT_TRUE(IsOk(admission.BeginCall(2, App("mail"), kOrdinary)));
  EXPECT_TRUE(FailsWith(admission.BeginCall(2, App("mail"), kOrdinary), kLimit, "user 501",
                        "limits.calls_per_user"));
  EXPECT_TRUE(IsOk(admission.BeginCall(3, App("python", 502), kOrdinary)));
  admission.EndCall(first);
  EXPECT_TRUE(IsOk(admission.BeginCall(1, indexer, kOrdinary)));
}

TEST(AdmissionTest, AnAppThatLeaksConnectionsLeavesItsUsersOthersServed) {
  Admission admission({.connections_per_user = 2, .connections_per_app = 1});
  uint64_t id = 0;
  while (admission.Connect(++id, App("leaky"))) {
  }
  EXPECT_EQ(admission.connections(), 1 + Admission::kSparesPerApp);
  EXPECT_TRUE(FailsWith(admission.BeginCall(2, App("leaky"), kOrdinary), kLimit, "'leaky'",
                        "limits.connections_per_app"));
  ASSERT_TRUE(admission.Connect(100, App("mail")));
  EXPECT_FALSE(admission.IsSpare(100));
  ASSERT_TRUE(admission.Connect(101, App("notes")));
  EXPECT_TRUE(FailsWith(admission.BeginCall(101, App("notes"), kOrdinary), kLimit,
                        "limits.connections_per_user"));

  admission.Disconnect(100);
  EXPECT_TRUE(admission.IsSpare(2));
  EXPECT_FALSE(admission.IsSpare(101));
  admission.Disconnect(1);
  EXPECT_FALSE(admission.IsSpare(2));
  EXPECT_TRUE(admission.IsSpare(3));
}

TEST(AdmissionTest, AConnectionCountsForALabelFromItsFirstCallWithIt) {
  Limits limits;
  limits.apps["indexer"].connections = 1;
  Admission admission(limits);
  const Caller indexer{501, "indexer", "python"};
  admission.Connect(1, App("python"));
  admission.Connect(2, App("python"));
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(IsOk(admission.BeginCall(1, indexer, kOrdinary)));
  EXPECT_TRUE(FailsWith(admission.BeginCall(2, indexer, kOrdinary), kLimit,
                        "apps.\"indexer\".connections"));
  EXPECT_TRUE(IsOk(admission.BeginCall(2, App("python"), kOrdinary)));
  admission.Disconnect(1);
  EXPECT_TRUE(IsOk(admission.BeginCall(2, indexer, kOrdinary)));
}

TEST(AdmissionTest, OnlyAnAdminsUrgentCallsGetTheReserveAndItIsBounded) {
  Admission admission({.connections_per_user = 1});
  const Caller admin{0, "ctl", "ctl", true};
  for (const uint64_t id : {1, 2}) admission.Connect(id, admin);
  for (const uint64_t id : {3, 4}) admission.Connect(id, App("ctl"));
  EXPECT_TRUE(FailsWith(admission.BeginCall(2, admin, kOrdinary), kLimit));
  EXPECT_TRUE(FailsWith(admission.BeginCall(4, App("ctl"), Urgency::kUrgent), kLimit));
  Admission::Place place;
  for (int i = 0; i < Admission::kReservedCalls; ++i) {
    place = Must(admission.BeginCall(2, admin, Urgency::kUrgent));
  }
  EXPECT_TRUE(FailsWith(admission.BeginCall(2, admin, Urgency::kUrgent), kLimit));
  admission.EndCall(place);
  EXPECT_TRUE(IsOk(admission.BeginCall(2, admin, Urgency::kUrgent)));
}

}  // namespace
}  // namespace anelmd
