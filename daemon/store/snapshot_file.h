#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/engine/engine.h"

namespace anelmd {

// One session's KV on disk, as chunks from position 0 on. Each chunk's checksum covers the
// fingerprint of what computed it and all the tokens up to its end, so a file that is stale, cut or
// damaged only holds less. It is never synced. Not thread-safe, but two may have one file open.
class SnapshotFile {
 public:
  // Finds the chunks, without reading their data.
  SnapshotFile(UniqueFd fd, std::filesystem::path path, std::string_view fingerprint);

  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] int64_t bytes() const { return chunks_.empty() ? 0 : chunks_.back().file_end; }

  // The chunk that holds a position of tokens(). STORE_CORRUPT if its data is damaged.
  [[nodiscard]] absl::StatusOr<KvChunk> Read(int position) const;

  // Drops the chunks that are not wholly a prefix of `tokens`, and whatever else is in the file.
  absl::Status KeepPrefixOf(std::span<const TokenId> tokens);

  // The chunk must begin at the end of tokens().
  absl::Status Append(const KvChunk& chunk);

  static int64_t BytesFor(const KvChunk& chunk);

 private:
  struct Chunk {
    int end;  // a position
    int64_t data_offset, file_end;
    uint64_t tokens_digest, data_digest;
  };

  [[nodiscard]] uint64_t DigestOf(std::span<const TokenId> next_tokens) const;
  bool FindNextChunk(int64_t file_bytes);

  UniqueFd fd_;
  std::filesystem::path path_;
  uint64_t seed_;
  std::vector<TokenId> tokens_;
  std::vector<Chunk> chunks_;
};

}  // namespace anelmd
