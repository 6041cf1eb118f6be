#include <gtest/gtest.h>

#include "tests/support/files.h"

namespace anelm::test {
namespace {

using anelmd::test::Slurp;

TEST(SdkDocsTest, ThePageShowsTheExamplesThatTheBuildCompiles) {
  const std::filesystem::path root = ANELM_SOURCE_DIR;
  const std::string page = Slurp(root / "docs/cpp-sdk.md");
  for (const char* name : {"stream.cc", "session.cc"}) {
    const std::string block = "```cpp\n" + Slurp(root / "client/cpp/examples" / name) + "```";
    EXPECT_NE(page.find(block), std::string::npos) << name;
  }
}

}  // namespace
}  // namespace anelm::test
