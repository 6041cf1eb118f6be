#include "tools/anelmctl/service/files.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

#include "tools/anelmctl/console.h"
#include "tools/anelmctl/failure.h"

namespace anelmctl::service {
namespace {

[[noreturn]] void Fail(std::string_view action, const fs::path& path, int error) {
  throw IoFailure(fmt::format("cannot {} {}: {}; check its folder's owner, mode and free space",
                              action, path.string(), std::generic_category().message(error)));
}

}  // namespace

bool Exists(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

bool IsProgram(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

fs::path Resolved(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(path, error);
  if (error) return path;
  return resolved;
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  const fs::path rest = path.lexically_normal().lexically_relative(folder.lexically_normal());
  return !rest.empty() && *rest.begin() != "..";
}

std::optional<std::string> ReadFile(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return std::nullopt;
  const std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

bool IsWritten(const File& file) {
  struct stat info = {};
  return stat(file.path.c_str(), &info) == 0 && info.st_uid == geteuid() &&
         (info.st_mode & 07777) == file.mode && ReadFile(file.path) == file.text;
}

void WriteFile(const File& file) {
  std::string draft = file.path.string() + ".XXXXXX";
  const int fd = mkstemp(draft.data());
  if (fd < 0) Fail("write", file.path, errno);
  int error = WriteAll(fd, file.text);
  if (error == 0 && (fchmod(fd, file.mode) != 0 || fsync(fd) != 0 ||
                     rename(draft.c_str(), file.path.c_str()) != 0)) {
    error = errno;
  }
  close(fd);
  if (error == 0) return;
  unlink(draft.c_str());
  Fail("write", file.path, error);
}

void RemoveFile(const fs::path& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) Fail("remove", path, errno);
}

void MakeFolder(const fs::path& path, mode_t mode) {
  if (Exists(path)) return;
  if (path.has_relative_path()) MakeFolder(path.parent_path(), 0755);
  // The chmod undoes the umask.
  if (mkdir(path.c_str(), mode) == 0 && chmod(path.c_str(), mode) == 0) return;
  // Another anelmctl may have been quicker.
  if (errno != EEXIST) Fail("create", path, errno);
}

void SetOwner(const fs::path& path, const Account& owner) {
  if (lchown(path.c_str(), owner.uid, owner.gid) != 0) Fail("change the owner of", path, errno);
}

}  // namespace anelmctl::service
