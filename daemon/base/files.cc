#include "daemon/base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>

#include "daemon/base/units.h"

namespace anelmd {
namespace {

// macOS refuses a single read or write of 2 GiB or more.
constexpr size_t kMaxTransfer = kGiB;

class File final : public ByteSource {
 public:
  File(std::filesystem::path path, UniqueFd fd, int64_t size)
      : path_(std::move(path)), fd_(std::move(fd)), size_(size) {}

  [[nodiscard]] int64_t size() const override { return size_; }

  absl::Status ReadAt(int64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const ssize_t count =
          pread(fd_.get(), out.data(), std::min(out.size(), kMaxTransfer), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return FileError("read", path_, errno);
      if (count == 0) {
        return Error(Reason::kIoFailed,
                     "{} ends before byte {}; it was cut or is still being written, so try "
                     "again once it is whole",
                     path_.string(), offset + 1);
      }
      out = out.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

 private:
  std::filesystem::path path_;
  UniqueFd fd_;
  int64_t size_;
};

}  // namespace

void UniqueFd::Reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenFile(const std::filesystem::path& path) {
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat info = {};
  if (!fd.valid() || fstat(fd.get(), &info) != 0) return FileError("open", path, errno);
  if (!S_ISREG(info.st_mode)) {
    return Error(Reason::kIoFailed, "{} is not a regular file; put the file itself there",
                 path.string());
  }
  return std::make_shared<const File>(path, std::move(fd), info.st_size);
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t max_bytes) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(path));
  if (file->size() > max_bytes) {
    return Error(Reason::kLimitExceeded,
                 "{} holds {}, over the limit of {}; check that it is the right file",
                 path.string(), FormatBytes(file->size()), FormatBytes(max_bytes));
  }
  std::string content(file->size(), '\0');
  RETURN_IF_ERROR(file->ReadAt(0, std::as_writable_bytes(std::span(content))));
  return content;
}

absl::Status WriteAll(int fd, std::string_view bytes, const std::filesystem::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), std::min(bytes.size(), kMaxTransfer));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return FileError("write", path, errno);
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view content) {
  static std::atomic<uint64_t> serial = 0;
  const std::string draft = fmt::format("{}.{}-{}.tmp", path.string(), getpid(), serial++);
  const UniqueFd fd(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!fd.valid()) return FileError("create", path, errno);
  absl::Status status = WriteAll(fd.get(), content, path);
  if (status.ok() && (fsync(fd.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0)) {
    status = FileError("write", path, errno);
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

absl::Status FileError(std::string_view action, const std::filesystem::path& path, int error) {
  const bool denied = error == EACCES || error == EPERM;
  std::string_view remedy = "check the path and the disk";
  if (denied) remedy = "give the daemon's user access to it";
  if (error == ENOSPC || error == EDQUOT) remedy = "free some space on that disk";
  return Error(denied ? Reason::kPermissionDenied : Reason::kIoFailed, "cannot {} {}: {}; {}",
               action, path.string(), ErrnoText(error), remedy);
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  if (text.starts_with(kMark)) text.remove_prefix(kMark.size());
  return text;
}

}  // namespace anelmd
