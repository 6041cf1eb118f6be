#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <sstream>
#include <string>
#include <string_view>

#include "daemon/base/files.h"
#include "daemon/platform/peer.h"

namespace anelmd {
namespace {

using Buffer = std::array<char, 4096>;

std::string TextOf(const Buffer& buffer, ssize_t count) {
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

std::string StartOf(const UniqueFd& process, const char* file) {
  const UniqueFd fd(openat(process.get(), file, O_RDONLY | O_CLOEXEC));
  Buffer buffer = {};
  return TextOf(buffer, read(fd.get(), buffer.data(), buffer.size()));
}

bool RunsAs(const UniqueFd& process, uint32_t uid) {
  const std::string status = StartOf(process, "status");
  const size_t line = status.find("\nUid:");
  if (line == std::string::npos) return false;
  std::istringstream fields(status.substr(line));
  std::string name;
  uint32_t real = 0;
  uint32_t effective = 0;
  return fields >> name >> real >> effective && effective == uid;
}

std::filesystem::path ExecutableOf(int pid, uint32_t uid) {
  // All that is read through this descriptor is of one process, even if its id is reused.
  const UniqueFd process(open(fmt::format("/proc/{}", pid).c_str(), O_RDONLY | O_CLOEXEC));
  if (!process.valid() || !RunsAs(process, uid)) return {};

  Buffer buffer = {};
  std::string path = TextOf(buffer, readlinkat(process.get(), "exe", buffer.data(), buffer.size()));
  // A program that was upgraded while it runs is still the same app.
  constexpr std::string_view kReplaced = " (deleted)";
  if (path.ends_with(kReplaced)) path.resize(path.size() - kReplaced.size());
  if (!path.empty()) return path;

  // Anyone may read the kernel's name for a process, which is cut at 15 bytes. The command line
  // would give the rest, but its owner can make that read block, and with it every new client.
  std::string name = StartOf(process, "comm");
  if (name.ends_with('\n')) name.pop_back();
  std::ranges::replace(name, '/', '_');
  return name;
}

}  // namespace

absl::StatusOr<Peer> IdentifyPeer(int socket) {
  ucred credentials = {};
  socklen_t size = sizeof(credentials);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return Error(Reason::kIoFailed, "cannot tell who connected: {}", ErrnoText(errno));
  }
  return Peer{credentials.uid, credentials.pid, ExecutableOf(credentials.pid, credentials.uid)};
}

}  // namespace anelmd
