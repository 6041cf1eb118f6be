#include "tools/anelmctl/activity.h"

#include <gmock/gmock.h>

#include <algorithm>

namespace anelmctl {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

TEST(ActivityTest, RatesGoByTheDaemonsClockAndTheBusiestComesFirst) {
  const anelm::ActivityReport before{
      .apps = {{.name = "a", .uid = 1, .generated_tokens = 900},
               {.name = "a", .uid = 2, .computed_tokens = 100, .generated_tokens = 10}},
      .uptime = 10s};
  const anelm::ActivityReport now{.apps = {{.name = "a", .uid = 1, .generated_tokens = 900},
                                           {.name = "a",
                                            .uid = 2,
                                            .computed_tokens = 300,
                                            .cached_tokens = 8,
                                            .generated_tokens = 40},
                                           {.name = "new", .uid = 1, .generated_tokens = 5}},
                                  .uptime = 12s};
  const Reading reading = Compare(before, now, {});
  EXPECT_THAT(reading.apps.at(0).rates.value(), testing::FieldsAre(100, 4, 15));
  EXPECT_THAT(reading.apps.at(1).rates.value(), testing::FieldsAre(0, 0, 2.5));
  EXPECT_THAT(reading.apps.at(2).rates.value(), testing::FieldsAre(0, 0, 0));
  EXPECT_EQ(reading.apps.at(1).totals.name, "new");
  EXPECT_FALSE(Compare(std::nullopt, now, {}).apps.at(0).rates);
}

TEST(ActivityTest, AModelThatWasNeverUsedIsShownAndASimulatorIsNamed) {
  const anelm::DaemonStatus status{
      .loaded_models = {{.name = "idle\x1b[2J",
                         .residency = anelm::Residency{.backend = "ane", .simulated = true}}}};
  EXPECT_THAT(FormatReading(Compare(std::nullopt, {}, status)),
              HasSubstr("ane (simulated)  idle\\u001b[2J\n"));
}

TEST(ActivityTest, WhatDoesNotFitIsCounted) {
  anelm::ActivityReport report{.models = {{.name = "model"}}};
  report.apps.resize(30, {.name = "app"});
  const Reading reading = Compare(std::nullopt, report, {});
  for (int lines = 8; lines <= 37; ++lines) {
    const std::string text = FormatReading(reading, lines);
    EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), lines);
    EXPECT_THAT(text, testing::EndsWith("model\n"));
  }
  EXPECT_THAT(FormatReading(reading, 10), HasSubstr("and 28 more\n"));
  EXPECT_THAT(FormatReading(reading), Not(HasSubstr("more")));
}

}  // namespace
}  // namespace anelmctl
