#include "tests/support/files.h"

#include <unistd.h>

#include <cstdlib>
#include <stdexcept>

#include "daemon/base/files.h"
#include "daemon/base/units.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {

TempDir::TempDir() {
  // Not TMPDIR: on macOS it is too long to hold a socket.
  std::string pattern = "/tmp/anelm-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make a folder in /tmp");
  path_ = std::filesystem::canonical(pattern);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TempDir::Write(const std::filesystem::path& name,
                                     std::string_view content) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  const absl::Status status = WriteFileAtomically(file, content);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return file;
}

std::string Slurp(const std::filesystem::path& path) { return Must(ReadFile(path, kGiB)); }

std::filesystem::path DataPath(const std::filesystem::path& name) {
  return std::filesystem::path(ANELM_TESTS_DIR) / "data" / name;
}

std::optional<std::filesystem::path> ModelSamples() {
  const char* folder = std::getenv("ANELM_MODEL_SAMPLES");
  if (folder == nullptr || *folder == '\0') return std::nullopt;
  return folder;
}

}  // namespace anelmd::test
