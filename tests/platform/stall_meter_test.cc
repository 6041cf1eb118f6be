#include "daemon/platform/stall_meter.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

namespace anelmd {
namespace {

std::string Totals(int64_t some, int64_t full) {
  return fmt::format(
      "some avg10=0.00 avg60=0.00 avg300=0.00 total={}\n"
      "full avg10=0.00 avg60=0.00 avg300=0.00 total={}\n",
      some, full);
}

TEST(StallMeterTest, OnlyNewStallsCount) {
  StallMeter meter;
  meter.Read(Totals(9'000'000'000, 5'000'000));
  EXPECT_EQ(meter.Read(Totals(9'000'000'233, 5'000'012)), std::nullopt);
  EXPECT_EQ(meter.Read(Totals(9'000'400'000, 5'100'000)), MemoryPressure::kWarning);
  EXPECT_EQ(meter.Read(""), std::nullopt);
  EXPECT_EQ(meter.Read(Totals(9'001'400'000, 6'000'000)), MemoryPressure::kCritical);
  EXPECT_EQ(meter.Read(Totals(9'001'400'000, 6'000'000)), std::nullopt);
}

}  // namespace
}  // namespace anelmd
