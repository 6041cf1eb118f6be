#include "daemon/base/half.h"

#include <gtest/gtest.h>

#include <cmath>

namespace anelmd {
namespace {

// IEEE 754's definition of a finite binary16.
double ValueOf(int bits) {
  const int exponent = bits >> 10;
  const int fraction = bits & 1023;
  return exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
}

TEST(HalfTest, EveryFiniteValueWidensExactlyAndComesBack) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    ASSERT_EQ(HalfToFloat(bits), ValueOf(bits));
    ASSERT_EQ(HalfToFloat(bits | 0x8000), -ValueOf(bits));
    ASSERT_EQ(FloatToHalf(HalfToFloat(bits | 0x8000)), bits | 0x8000);
  }
}

TEST(HalfTest, RoundsToNearestWithTiesToEven) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const auto tie = static_cast<float>((ValueOf(bits) + ValueOf(bits + 1)) / 2);
    ASSERT_EQ(FloatToHalf(tie), bits + (bits & 1));
    ASSERT_EQ(FloatToHalf(std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(FloatToHalf(std::nextafter(tie, INFINITY)), bits + 1);
  }
}

TEST(HalfTest, KeepsInfinityAndNan) {
  EXPECT_EQ(HalfToFloat(FloatToHalf(-1e9F)), -INFINITY);
  EXPECT_TRUE(std::isnan(HalfToFloat(FloatToHalf(NAN))));
}

}  // namespace
}  // namespace anelmd
