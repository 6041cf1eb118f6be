#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "daemon/base/files.h"
#include "daemon/base/status.h"

namespace anelmd {

// What macOS allows. Linux is held to the same, so that a setting works on both.
inline constexpr size_t kMaxSocketPathBytes = 103;

// A Unix socket that this process alone listens on. An empty file, the path with ".lock" added,
// settles which of two daemons gets it, and stays behind.
class ListeningSocket {
 public:
  // Makes any missing folders, which only the owner may enter unless `mode` admits others.
  // Replaces a socket that nothing listens on. Fails, and removes nothing, if something does
  // listen or the path holds anything else.
  static absl::StatusOr<std::unique_ptr<ListeningSocket>> Open(const std::filesystem::path& path,
                                                               mode_t mode = 0600);

  // Serves a socket that a service manager made, and goes on holding. It is never changed or
  // removed, so clients queue on it for the next daemon.
  static absl::StatusOr<std::unique_ptr<ListeningSocket>> Adopt(UniqueFd socket);

  ListeningSocket(const ListeningSocket&) = delete;
  ListeningSocket& operator=(const ListeningSocket&) = delete;
  // Removes the path, if Open() made it and it is still this socket.
  ~ListeningSocket();

  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // The next connection, in non-blocking mode, or no descriptor if none is waiting. A failure,
  // such as having too many open files, leaves the socket usable.
  absl::StatusOr<UniqueFd> Accept();

 private:
  using FileId = std::pair<dev_t, ino_t>;

  ListeningSocket(std::filesystem::path path, std::optional<FileId> id, UniqueFd lock,
                  UniqueFd socket)
      : path_(std::move(path)),
        id_(std::move(id)),
        lock_(std::move(lock)),
        socket_(std::move(socket)) {}

  std::filesystem::path path_;
  std::optional<FileId> id_;  // of the file, if it is ours to remove
  UniqueFd lock_;             // released last
  UniqueFd socket_;
};

}  // namespace anelmd
