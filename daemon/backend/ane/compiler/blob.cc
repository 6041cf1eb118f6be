#include "daemon/backend/ane/compiler/blob.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "daemon/base/files.h"
#include "daemon/base/half.h"
#include "daemon/base/units.h"

namespace anelmd::ane {
namespace {

// Raise this when the same weights and scales come to be encoded otherwise, so that files from
// before are not reused.
constexpr uint64_t kEncodingVersion = 1;

struct FileHeader {
  uint32_t tensors = 0;
  uint32_t version = 2;
  std::array<uint64_t, 7> reserved = {};
};

struct Record {
  uint32_t sentinel = 0xDEADBEEF;
  uint32_t type = 0;
  uint64_t bytes = 0;
  uint64_t data_offset = 0;
  std::array<uint64_t, 5> reserved = {};
};

static_assert(sizeof(FileHeader) == 64 && sizeof(Record) == 64);

uint32_t TypeCode(WeightFormat format) {
  constexpr std::array<uint32_t, 3> kCodes = {1, 4, 11};  // fp16, int8, uint4
  return kCodes[static_cast<size_t>(format)];
}

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace

BlobRef Blob::Add(std::vector<int> dims, std::span<const float> values) {
  Entry entry{.ref = {WeightFormat::kFp16, std::move(dims)}, .elements = std::ssize(values)};
  entry.data.resize(2 * values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const uint16_t half = FloatToHalf(values[i]);
    std::memcpy(&entry.data[2 * i], &half, sizeof(half));
  }
  digest_.Add(values);
  return Append(std::move(entry));
}

BlobRef Blob::Add(std::shared_ptr<const Matrix> matrix, Block block) {
  digest_.Add(matrix->digest());
  digest_.Add(kEncodingVersion);
  for (const int edge : {block.first_row, block.rows, block.first_column, block.columns}) {
    digest_.Add(edge);
  }
  const WeightFormat format = matrix->format();
  return Append({.ref = {format, {block.rows, block.columns}},
                 .elements = int64_t{block.rows} * block.columns,
                 .matrix = std::move(matrix),
                 .block = block});
}

BlobRef Blob::Append(Entry entry) {
  entry.ref.offset = end_;
  end_ += kRecordBytes + RoundUp(EncodedBytes(entry.ref.format, entry.elements), kRecordBytes);
  digest_.Add(end_);
  return entries_.emplace_back(std::move(entry)).ref;
}

int64_t Blob::DeviceBytes(Chip chip) const {
  int64_t bytes = end_;
  for (const Entry& entry : entries_) {
    if (Streams(chip, entry.ref.format)) continue;
    bytes += 2 * entry.elements - EncodedBytes(entry.ref.format, entry.elements);
  }
  return bytes;
}

std::string Blob::FileName() const { return fmt::format("weights-{:016x}.bin", digest_.value()); }

absl::Status Blob::Emit(const std::function<absl::Status(std::string_view)>& write) const {
  RETURN_IF_ERROR(write(BytesOf(FileHeader{.tensors = static_cast<uint32_t>(entries_.size())})));
  for (const Entry& entry : entries_) {
    const int64_t bytes = EncodedBytes(entry.ref.format, entry.elements);
    RETURN_IF_ERROR(write(
        BytesOf(Record{.type = TypeCode(entry.ref.format),
                       .bytes = static_cast<uint64_t>(bytes),
                       .data_offset = static_cast<uint64_t>(entry.ref.offset + kRecordBytes)})));
    RETURN_IF_ERROR(entry.matrix ? entry.matrix->Encode(entry.block, write) : write(entry.data));
    RETURN_IF_ERROR(write(std::string(RoundUp(bytes, kRecordBytes) - bytes, '\0')));
  }
  return absl::OkStatus();
}

absl::Status Blob::Write(const std::filesystem::path& path, const ProgressCallback& progress,
                         const Cancellation& cancellation) const {
  const std::filesystem::path partial = path.string() + ".partial";
  const UniqueFd file(open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (!file.valid()) return FileError("create", partial, errno);

  Progress done{Progress::Stage::kLoading, 0, end_, path.filename().string()};
  absl::Status status = Emit([&](std::string_view bytes) {
    RETURN_IF_ERROR(cancellation.Check());
    done.done += std::ssize(bytes);
    if (progress) progress(done);
    return WriteAll(file.get(), bytes, partial);
  });
  // Later runs trust the file by its name, so its content must reach the disk first.
  if (status.ok() && (fsync(file.get()) != 0 || std::rename(partial.c_str(), path.c_str()) != 0)) {
    status = FileError("write", path, errno);
  }
  if (!status.ok()) unlink(partial.c_str());
  return status;
}

}  // namespace anelmd::ane
