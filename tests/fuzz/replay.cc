// Gives a fuzzer each file of a folder. Those named finding-* once made it fail. The others are
// seeds, and must be accepted: from one that is refused, a fuzzer seldom gets far.

#include <cstdio>
#include <exception>
#include <string>

#include "tests/fuzz/fuzz.h"
#include "tests/support/files.h"

int main(int argc, char** argv) try {
  ANELM_CHECK(argc == 2 && !std::filesystem::is_empty(argv[1]));
  int status = 0;
  for (const auto& file : std::filesystem::directory_iterator(argv[1])) {
    const std::string name = file.path().filename();
    std::fprintf(stderr, "%s\n", name.c_str());
    if (anelmd::fuzz::Try(anelmd::test::Slurp(file)) || name.starts_with("finding-")) continue;
    std::fprintf(stderr, "  was refused\n");
    status = 1;
  }
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
