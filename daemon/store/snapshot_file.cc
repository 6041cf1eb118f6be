#include "daemon/store/snapshot_file.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "daemon/base/units.h"
#include "daemon/store/digest.h"

namespace anelmd {
namespace {

// Part of every checksum, so another version's file holds nothing.
constexpr uint64_t kFormatVersion = 1;

constexpr uint64_t kMaxChunkTokens = 1 << 20;
constexpr uint64_t kMaxChunkBytes = 256 * kMiB;

// A chunk is this, then its tokens, then its data.
struct Head {
  uint64_t tokens, data_bytes, tokens_digest, data_digest;
};

template <typename Element>
bool ReadAt(int fd, int64_t offset, std::span<Element> out) {
  return pread(fd, out.data(), out.size_bytes(), offset) == static_cast<ssize_t>(out.size_bytes());
}

template <typename Element>
std::string_view AsText(std::span<const Element> elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size_bytes()};
}

}  // namespace

SnapshotFile::SnapshotFile(UniqueFd fd, std::filesystem::path path, std::string_view fingerprint)
    : fd_(std::move(fd)), path_(std::move(path)), seed_(Digest(fingerprint, kFormatVersion)) {
  const int64_t file_bytes = lseek(fd_.get(), 0, SEEK_END);
  for (bool found = true; found;) found = FindNextChunk(file_bytes);
}

int64_t SnapshotFile::BytesFor(const KvChunk& chunk) {
  return static_cast<int64_t>(sizeof(Head) + chunk.tokens.size() * sizeof(TokenId) +
                              chunk.data.size());
}

uint64_t SnapshotFile::DigestOf(std::span<const TokenId> next_tokens) const {
  return Digest(std::as_bytes(next_tokens), chunks_.empty() ? seed_ : chunks_.back().tokens_digest);
}

bool SnapshotFile::FindNextChunk(int64_t file_bytes) {
  Head head{};
  if (!ReadAt(fd_.get(), bytes(), std::span(&head, 1)) || head.tokens == 0 ||
      head.tokens > kMaxChunkTokens || head.data_bytes > kMaxChunkBytes) {
    return false;
  }
  const int64_t tokens_offset = bytes() + static_cast<int64_t>(sizeof head);
  const int64_t data_offset = tokens_offset + static_cast<int64_t>(head.tokens * sizeof(TokenId));
  const int64_t file_end = data_offset + static_cast<int64_t>(head.data_bytes);
  std::vector<TokenId> tokens(head.tokens);
  if (file_end > file_bytes || !ReadAt(fd_.get(), tokens_offset, std::span(tokens)) ||
      DigestOf(tokens) != head.tokens_digest) {
    return false;
  }
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  chunks_.push_back({static_cast<int>(tokens_.size()), data_offset, file_end, head.tokens_digest,
                     head.data_digest});
  return true;
}

absl::StatusOr<KvChunk> SnapshotFile::Read(int position) const {
  const auto found = std::ranges::upper_bound(chunks_, position, {}, &Chunk::end);
  ANELM_CHECK(found != chunks_.end());
  const int begin = found == chunks_.begin() ? 0 : std::prev(found)->end;
  KvChunk chunk{begin,
                {tokens_.begin() + begin, tokens_.begin() + found->end},
                std::vector<std::byte>(found->file_end - found->data_offset)};
  if (!ReadAt(fd_.get(), found->data_offset, std::span(chunk.data)) ||
      Digest(chunk.data, found->tokens_digest) != found->data_digest) {
    return Error(Reason::kStoreCorrupt, "{} is damaged at position {}", path_.string(), begin);
  }
  return chunk;
}

absl::Status SnapshotFile::KeepPrefixOf(std::span<const TokenId> tokens) {
  const auto common = std::ranges::mismatch(tokens_, tokens).in1 - tokens_.begin();
  std::erase_if(chunks_, [&](const Chunk& chunk) { return chunk.end > common; });
  tokens_.resize(chunks_.empty() ? 0 : chunks_.back().end);
  return ftruncate(fd_.get(), bytes()) == 0 ? absl::OkStatus() : FileError("cut", path_, errno);
}

absl::Status SnapshotFile::Append(const KvChunk& chunk) {
  ANELM_CHECK(chunk.begin == std::ssize(tokens_) && !chunk.tokens.empty());
  const uint64_t tokens_digest = DigestOf(chunk.tokens);
  const Head head{chunk.tokens.size(), chunk.data.size(), tokens_digest,
                  Digest(chunk.data, tokens_digest)};
  if (lseek(fd_.get(), bytes(), SEEK_SET) < 0) return FileError("write", path_, errno);
  for (const std::string_view part : {AsText(std::span(&head, 1)), AsText(std::span(chunk.tokens)),
                                      AsText(std::span(chunk.data))}) {
    absl::Status written = WriteAll(fd_.get(), part, path_);
    if (written.ok()) continue;
    KeepPrefixOf(tokens_).IgnoreError();  // gives the space back
    return written;
  }
  const int64_t file_end = bytes() + BytesFor(chunk);
  tokens_.insert(tokens_.end(), chunk.tokens.begin(), chunk.tokens.end());
  chunks_.push_back(
      {chunk.end(), file_end - std::ssize(chunk.data), file_end, tokens_digest, head.data_digest});
  return absl::OkStatus();
}

}  // namespace anelmd
