#include "daemon/config/quota.h"

#include <gmock/gmock.h>

#include <set>

#include "daemon/config/settings.h"

namespace anelmd {
namespace {

using testing::FieldsAre;

TEST(QuotaTest, AnExecutablesOwnLimitReplacesTheOneForEveryApp) {
  Limits limits{.calls_per_user = 9, .calls_per_app = 3, .sessions_per_app = 4};
  limits.apps["notes"].calls = 7;
  const std::vector<Quota> notes = QuotasOf(limits, {501, "notes", "notes"});
  ASSERT_EQ(notes.size(), 2);
  EXPECT_THAT(notes[0].calls, FieldsAre(9, "limits.calls_per_user"));
  EXPECT_THAT(notes[1].calls, FieldsAre(7, "apps.\"notes\".calls"));
  EXPECT_THAT(notes[1].sessions, FieldsAre(4, "limits.sessions_per_app"));
  EXPECT_EQ(notes[1].kv_bytes.most, INT64_MAX);
  EXPECT_THAT(QuotasOf(limits, {501, "mail", "mail"})[1].calls,
              FieldsAre(3, "limits.calls_per_app"));
}

TEST(QuotaTest, ALabelStaysInsideItsExecutablesQuota) {
  Limits limits{.calls_per_app = 3};
  limits.apps["notes"] = {.calls = 100, .kv_bytes = 5};
  const std::vector<Quota> quotas = QuotasOf(limits, {501, "notes", "python"});
  ASSERT_EQ(quotas.size(), 3);
  EXPECT_EQ(quotas[1].key, QuotasOf(limits, {501, "python", "python"})[1].key);
  EXPECT_EQ(quotas[1].calls.most, 3);
  EXPECT_THAT(quotas[2].kv_bytes, FieldsAre(5, "apps.\"notes\".kv"));
}

TEST(QuotaTest, DifferentCallersNeverShareTheirInnermostKey) {
  const std::vector<Caller> callers = {{1, "a", "a"},   {2, "a", "a"}, {1, "b", "a"},
                                       {1, "b", "b"},   {1, "a", "b"}, {1, "a/b", "a"},
                                       {1, "1/a", "a"}, {11, "a", "a"}};
  std::set<std::string> keys;
  for (const Caller& caller : callers) keys.insert(QuotasOf({}, caller).back().key);
  EXPECT_EQ(keys.size(), callers.size());
}

TEST(QuotaTest, SplittingByAppCountsEachAmountOnce) {
  std::map<std::string, int64_t> by_key;
  const auto charge = [&](const Caller& caller, int64_t amount) {
    for (const Quota& quota : QuotasOf({}, caller)) by_key[quota.key] += amount;
  };
  charge({1, "python", "python"}, 1);
  charge({1, "a/b", "python"}, 10);
  charge({1, "a/b", "node"}, 100);
  charge({2, "python", "python"}, 1000);
  const decltype(SplitByApp(by_key)) expected = {
      {{1, "python"}, 1}, {{1, "a/b"}, 110}, {{2, "python"}, 1000}};
  EXPECT_EQ(SplitByApp(by_key), expected);
}

}  // namespace
}  // namespace anelmd
