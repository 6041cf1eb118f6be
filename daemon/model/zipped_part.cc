#include "daemon/model/zipped_part.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/base/units.h"
#include "daemon/model/folder.h"
#include "daemon/model/json.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

// Weights hardly shrink, and a program's text is small.
constexpr uint64_t kMostGrowth = 20;
constexpr uint64_t kFreeBytes = 64 * kMiB;

struct Entry {
  zip_uint64_t index = 0;
  fs::path path;  // within the part
  uint64_t bytes = 0;
};

// Empty for what is not part of the model, and nothing for a name that leads outside.
std::optional<fs::path> PathWithinPart(std::string_view name) {
  if (name.starts_with('/') || name.find('\\') != std::string_view::npos) return std::nullopt;
  fs::path within;
  bool in_part = false;
  for (const fs::path& step : fs::path(name)) {
    if (step == "..") return std::nullopt;
    if (step != ".") within /= step;
    if (!in_part && (step.extension() == ".mlmodelc" || step.extension() == ".mlpackage")) {
      in_part = true;
      within.clear();
    }
  }
  return name.ends_with('/') || name.starts_with("__MACOSX/") ? fs::path() : within;
}

class Archive {
 public:
  static absl::StatusOr<Archive> Open(const fs::path& path) {
    ASSIGN_OR_RETURN(const auto file, OpenModelFile(path));
    int code = 0;
    Archive archive(path, zip_open(path.c_str(), ZIP_RDONLY, &code));
    if (archive.zip_ == nullptr) return Damaged(path.string(), "is cut, or is no zip file");
    RETURN_IF_ERROR(archive.List(kFreeBytes + kMostGrowth * file->size()));
    return archive;
  }

  [[nodiscard]] int64_t bytes() const { return static_cast<int64_t>(bytes_); }

  absl::Status Extract(const fs::path& folder, const Cancellation& cancellation) {
    for (const Entry& entry : entries_) {
      RETURN_IF_ERROR(ExtractOne(entry, folder / entry.path, cancellation));
    }
    return absl::OkStatus();
  }

 private:
  Archive(const fs::path& path, zip_t* zip) : name_(path.string()), zip_(zip, zip_discard) {}

  [[nodiscard]] bool IsLink(zip_uint64_t index) const {
    zip_uint8_t system = 0;
    zip_uint32_t attributes = 0;
    zip_file_get_external_attributes(zip_.get(), index, 0, &system, &attributes);
    return system == ZIP_OPSYS_UNIX && S_ISLNK(attributes >> 16);
  }

  absl::Status List(uint64_t most_bytes) {
    const auto count = static_cast<zip_uint64_t>(zip_get_num_entries(zip_.get(), 0));
    if (count > kMaxPartEntries) {
      return Damaged(name_, fmt::format("holds over {} files", kMaxPartEntries));
    }
    std::set<fs::path> seen;
    for (zip_uint64_t index = 0; index < count; ++index) {
      zip_stat_t entry;
      if (zip_stat_index(zip_.get(), index, 0, &entry) != 0) return Unreadable();
      const std::optional<fs::path> path = PathWithinPart(entry.name);
      if (!path || IsLink(index)) {
        return Damaged(name_, fmt::format("holds {}, which is a link or leads out of the bundle",
                                          QuoteName(entry.name)));
      }
      if (path->empty()) continue;
      if (!seen.insert(*path).second) {
        return Damaged(name_, fmt::format("holds {} twice", QuoteName(path->string())));
      }
      if (entry.size > most_bytes - bytes_) {
        return Damaged(name_, fmt::format("unpacks to over {}, which no model of its size does",
                                          FormatBytes(static_cast<int64_t>(most_bytes))));
      }
      bytes_ += entry.size;
      entries_.push_back({index, *path, entry.size});
    }
    return entries_.empty() ? Damaged(name_, "is empty") : absl::OkStatus();
  }

  absl::Status ExtractOne(const Entry& entry, const fs::path& to,
                          const Cancellation& cancellation) {
    std::error_code error;
    fs::create_directories(to.parent_path(), error);
    if (error) return FileError("create", to.parent_path(), error.value());
    const UniqueFd out(open(to.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
    if (!out.valid()) return FileError("create", to, errno);
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> in(
        zip_fopen_index(zip_.get(), entry.index, 0), zip_fclose);
    if (in == nullptr) return Unreadable();

    std::string buffer(kMiB, '\0');
    // The read that finds the end is the one that compares the checksum.
    for (uint64_t left = entry.bytes;;) {
      RETURN_IF_ERROR(cancellation.Check());
      const zip_int64_t got = zip_fread(in.get(), buffer.data(), buffer.size());
      if (got == 0 && left == 0) break;
      if (got <= 0 || static_cast<uint64_t>(got) > left) {
        return Damaged(name_, "has a damaged copy of " + QuoteName(entry.path.string()));
      }
      RETURN_IF_ERROR(WriteAll(out.get(), std::string_view(buffer).substr(0, got), to));
      left -= got;
    }
    return fsync(out.get()) == 0 ? absl::OkStatus() : FileError("write", to, errno);
  }

  [[nodiscard]] absl::Status Unreadable() const {
    return Damaged(name_, fmt::format("cannot be unzipped ({})", zip_strerror(zip_.get())));
  }

  std::string name_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_;
  std::vector<Entry> entries_;
  uint64_t bytes_ = 0;
};

}  // namespace

absl::StatusOr<int64_t> UnzippedBytes(const fs::path& zip) {
  ASSIGN_OR_RETURN(const Archive archive, Archive::Open(zip));
  return archive.bytes();
}

absl::Status Unzip(const fs::path& zip, const fs::path& folder, const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(Archive archive, Archive::Open(zip));
  return archive.Extract(folder, cancellation);
}

}  // namespace anelmd
