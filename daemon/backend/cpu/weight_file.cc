#include "daemon/backend/cpu/weight_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/base/units.h"

namespace anelmd::cpu {
namespace {

namespace fs = std::filesystem;
using Bytes = std::span<const std::byte>;

constexpr std::array<char, 8> kMagic = {'a', 'n', 'e', 'l', 'm', 'w', '0', '1'};
constexpr uint64_t kMaxKeyBytes = 16 * kMiB;
// The unit of writing and of checking. Whole huge pages let the system cache the file in those.
constexpr size_t kChunkBytes = 4 * kMiB;

struct Trailer {
  uint64_t weight_bytes = 0;
  uint64_t key_bytes = 0;
  uint64_t checksum = 0;  // of the chunks' checksums
  std::array<char, 8> magic = kMagic;
};

// For either operand fixed it is one-to-one in the other, so no change to one word goes unseen.
uint64_t Mix(uint64_t state, uint64_t word) {
  return std::rotl((state ^ word) * 0x9E3779B97F4A7C15U, 29);
}

// It is against accidents, and runs as fast as memory does, which no library of ours offers.
uint64_t Checksum(Bytes bytes) {
  std::array<uint64_t, 8> lanes = {1, 2, 3, 4, 5, 6, 7, 8};
  uint64_t sum = bytes.size();
  for (; bytes.size() >= sizeof lanes; bytes = bytes.subspan(sizeof lanes)) {
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      uint64_t word = 0;
      std::memcpy(&word, &bytes[lane * sizeof word], sizeof word);
      lanes[lane] = Mix(lanes[lane], word);
    }
  }
  for (const std::byte byte : bytes) sum = Mix(sum, std::to_integer<uint64_t>(byte));
  for (const uint64_t lane : lanes) sum = Mix(sum, lane);
  return sum;
}

Bytes Chunk(Bytes weights, size_t index) {
  const Bytes rest = weights.subspan(index * kChunkBytes);
  return rest.first(std::min(rest.size(), kChunkBytes));
}

std::string_view AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string KeyText(const WeightKey& key) {
  return key.origin.path.string() + '\0' + key.origin.stamp + '\0' + key.recipe;
}

struct OpenedFile {
  UniqueFd fd;
  Trailer trailer;
  std::string key_text;
};

absl::Status NotWhole(const fs::path& path) {
  return Error(Reason::kIoFailed, "{} is cut or damaged", path.string());
}

absl::StatusOr<OpenedFile> Open(const fs::path& path) {
  OpenedFile file{UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW))};
  struct stat info = {};
  if (!file.fd.valid() || fstat(file.fd.get(), &info) != 0) return FileError("open", path, errno);
  const auto read = [&file](void* out, uint64_t bytes, uint64_t offset) {
    return pread(file.fd.get(), out, bytes, static_cast<off_t>(offset)) ==
           static_cast<ssize_t>(bytes);
  };
  Trailer& trailer = file.trailer;
  const uint64_t size = S_ISREG(info.st_mode) ? info.st_size : 0;
  if (size < sizeof trailer || !read(&trailer, sizeof trailer, size - sizeof trailer) ||
      trailer.magic != kMagic || trailer.key_bytes > kMaxKeyBytes || trailer.weight_bytes > size ||
      trailer.weight_bytes + trailer.key_bytes + sizeof trailer != size) {
    return NotWhole(path);
  }
  file.key_text.resize(trailer.key_bytes);
  if (!read(file.key_text.data(), trailer.key_bytes, trailer.weight_bytes)) return NotWhole(path);
  return file;
}

}  // namespace

std::string WeightFileName(const WeightKey& key) {
  const std::string text = KeyText(key);
  return fmt::format("{:016x}{}", Checksum(std::as_bytes(std::span(text))), kWeightFileSuffix);
}

int64_t WeightFileBytes(const WeightKey& key, size_t weight_bytes) {
  return static_cast<int64_t>(weight_bytes + KeyText(key).size() + sizeof(Trailer));
}

// Nothing is synced: what a power cut leaves fails its checksum.
absl::Status WriteWeightFile(const fs::path& path, const WeightKey& key, Bytes weights) {
  const UniqueFd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400));
  if (!fd.valid()) return FileError("create", path, errno);
  std::vector<uint64_t> sums(CeilDiv(weights.size(), kChunkBytes));
  for (size_t index = 0; index < sums.size(); ++index) {
    sums[index] = Checksum(Chunk(weights, index));
    RETURN_IF_ERROR(WriteAll(fd.get(), AsText(Chunk(weights, index)), path));
  }
  std::string end = KeyText(key);
  const Trailer trailer{weights.size(), end.size(), Checksum(std::as_bytes(std::span(sums)))};
  end += AsText(std::as_bytes(std::span(&trailer, 1)));
  return WriteAll(fd.get(), end, path);
}

absl::StatusOr<MappedFile> MapWeightFile(const fs::path& path, const WeightKey& key,
                                         size_t weight_bytes, ThreadPool& pool) {
  ASSIGN_OR_RETURN(const OpenedFile file, Open(path));
  if (file.trailer.weight_bytes != weight_bytes || file.key_text != KeyText(key)) {
    return NotWhole(path);
  }
  ASSIGN_OR_RETURN(MappedFile mapped, MappedFile::Map(file.fd.get(), weight_bytes));
  std::vector<uint64_t> sums(CeilDiv(weight_bytes, kChunkBytes));
  pool.Run(static_cast<int>(sums.size()), [&](int index, int /*thread*/) {
    sums[index] = Checksum(Chunk(mapped.bytes(), index));
  });
  if (Checksum(std::as_bytes(std::span(sums))) != file.trailer.checksum) return NotWhole(path);
  return mapped;
}

std::optional<Origin> ReadWeightFileOrigin(const fs::path& path) {
  const absl::StatusOr<OpenedFile> file = Open(path);
  if (!file.ok()) return std::nullopt;
  const std::string& text = file->key_text;
  const size_t path_end = text.find('\0');
  const size_t stamp_end = text.find('\0', path_end + 1);
  if (stamp_end == std::string::npos) return std::nullopt;
  return Origin{text.substr(0, path_end), text.substr(path_end + 1, stamp_end - path_end - 1)};
}

}  // namespace anelmd::cpu
