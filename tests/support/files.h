#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace anelmd::test {

// A fresh folder with a short path, removed with all that it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // Writes a file below the folder, making its parents, and returns its path.
  std::filesystem::path Write(const std::filesystem::path& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

std::string Slurp(const std::filesystem::path& path);

// A path below tests/data.
std::filesystem::path DataPath(const std::filesystem::path& name);

// The folder that ANELM_MODEL_SAMPLES names, which holds published models' files under configs/
// and templates/. They are not ours to ship, so tests that need them skip without it.
std::optional<std::filesystem::path> ModelSamples();

}  // namespace anelmd::test
