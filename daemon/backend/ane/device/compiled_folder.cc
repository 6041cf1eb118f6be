#include "daemon/backend/ane/device/compiled_folder.h"

#include <functional>
#include <set>

#include "daemon/base/files.h"
#include "daemon/base/units.h"

namespace anelmd::ane {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStampFile = "stamp";
constexpr int64_t kMaxSourceBytes = 64 * kMiB;

}  // namespace

absl::StatusOr<CompiledFolder> CompiledFolder::Of(const fs::path& program,
                                                  std::string_view system) {
  // The compiler is another process, with another working folder.
  std::error_code error;
  const fs::path root = fs::absolute(program, error);
  if (error) return FileError("find", program, error.value());
  CompiledFolder folder;
  folder.source_ = root / "model.mil";
  folder.path_ = root / "compiled";
  ASSIGN_OR_RETURN(const std::string text, ReadFile(folder.source_, kMaxSourceBytes));

  // Weights are too large to hash at every load, so their size and time stand for them.
  std::set<std::string> files;
  for (fs::recursive_directory_iterator entry(root, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->path() == folder.path_) entry.disable_recursion_pending();
    if (!entry->is_regular_file(ignored)) continue;
    files.insert(fmt::format(
        "{} {} {}\n", entry->path().string(), entry->file_size(ignored),
        static_cast<int64_t>(entry->last_write_time(ignored).time_since_epoch().count())));
  }
  if (error) return FileError("list", root, error.value());
  folder.stamp_ = fmt::format("{}\n{:x}\n", system, std::hash<std::string>()(text));
  for (const std::string& file : files) folder.stamp_ += file;
  return folder;
}

std::optional<fs::path> CompiledFolder::TakeBundle() const {
  const absl::StatusOr<std::string> stamp = ReadFile(path_ / kStampFile, kMiB);
  std::error_code error;
  fs::remove(path_ / kStampFile, error);
  if (!stamp.ok() || *stamp != stamp_) return std::nullopt;
  // The outermost bundle is the library. It holds another for each kind of chip.
  for (fs::recursive_directory_iterator entry(path_, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == ".bundle") return entry->path();
  }
  return std::nullopt;
}

absl::Status CompiledFolder::Clear() const {
  std::error_code error;
  fs::remove_all(path_, error);
  if (!error) fs::create_directory(path_, error);
  return error ? FileError("make the folder", path_, error.value()) : absl::OkStatus();
}

void CompiledFolder::Stamp() const {
  WriteFileAtomically(path_ / kStampFile, stamp_).IgnoreError();
}

}  // namespace anelmd::ane
