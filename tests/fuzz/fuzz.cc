#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "daemon/base/files.h"
#include "tests/support/files.h"

namespace anelmd::fuzz {

const std::filesystem::path& Scratch() {
  static const test::TempDir folder;
  return folder.path();
}

// Not through TempDir::Write(), whose sync would take most of a fuzzer's time.
void Overwrite(const std::filesystem::path& file, std::string_view content, size_t least_bytes) {
  unlink(file.c_str());
  const UniqueFd fd(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  ANELM_CHECK(WriteAll(fd.get(), content, file).ok());
  ANELM_CHECK(ftruncate(fd.get(), std::max(content.size(), least_bytes)) == 0);
}

bool Accepted(const absl::Status& status) {
  ANELM_CHECK(status.ok() || (ReasonOf(status) != Reason::kInternal && !MessageOf(status).empty()));
  return status.ok();
}

std::string_view TakeLine(std::string_view& input) {
  const std::string_view line = input.substr(0, input.find('\n'));
  input.remove_prefix(std::min(line.size() + 1, input.size()));
  return line;
}

}  // namespace anelmd::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  anelmd::fuzz::Try({reinterpret_cast<const char*>(data), size});
  return 0;
}
