#include "tests/sim/mil/blob.h"

#include <algorithm>
#include <array>

namespace sim {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kBlock = 64;  // The size of the header and of a record, and their alignment.
constexpr uint32_t kSentinel = 0xDEADBEEF;

bool ReadAt(std::ifstream& stream, uint64_t offset, void* into, uint64_t bytes) {
  stream.clear();
  stream.seekg(static_cast<std::streamoff>(offset));
  return stream.read(static_cast<char*>(into), static_cast<std::streamsize>(bytes)).good();
}

}  // namespace

void BlobReader::Require(bool holds, const Value& value, const std::string& message) const {
  if (!holds) throw program_.Error(17, value.where, value.literal->blob->file + ": " + message);
}

BlobReader::File& BlobReader::Open(const Value& value) {
  static_assert(sizeof(Record) == kBlock);
  const std::string& name = value.literal->blob->file;
  if (const auto found = files_.find(name); found != files_.end()) return found->second;

  const std::filesystem::path path = program_.path.parent_path() / name;
  File file{.stream = std::ifstream(path, std::ios::binary)};
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  std::array<uint32_t, kBlock / 4> header{};
  Require(!error && ReadAt(file.stream, 0, header.data(), kBlock), value,
          "its header cannot be read");
  const uint32_t count = header[0];
  Require(header[1] == 2, value, "the version is " + std::to_string(header[1]) + ", not 2");

  uint64_t end = kBlock;
  for (uint32_t i = 0; i < count; ++i) {
    const std::string which = "record " + std::to_string(i + 1) + " of " + std::to_string(count);
    Record record{};
    const auto found_at = [&](uint64_t offset) {
      return ReadAt(file.stream, offset, &record, kBlock) && record.sentinel == kSentinel;
    };
    const uint64_t offset = found_at(end) ? end : (end + kBlock - 1) / kBlock * kBlock;
    Require(offset < size, value, "the count is too high: there is no " + which);
    Require(found_at(offset), value, which + " lacks the sentinel");
    Require(record.data_offset >= offset + kBlock && record.data_offset <= size &&
                record.bytes <= size - record.data_offset,
            value, "the data of " + which + " is out of bounds");
    Require(options_.lenient || (offset % kBlock == 0 && record.data_offset % kBlock == 0), value,
            which + " is not aligned to 64 bytes");
    file.records[offset] = record;
    end = record.data_offset + record.bytes;
  }
  Require(size - end < kBlock, value, "the count is too low: data follows the last record");
  return files_[name] = std::move(file);
}

uint64_t BlobReader::Locate(const Value& value) {
  const File& file = Open(value);
  const uint64_t offset = value.literal->blob->offset;
  const auto found = file.records.find(offset);
  Require(found != file.records.end(), value, "no record starts at " + std::to_string(offset));
  const Record& record = found->second;
  const ElementType& element = *FindElementType(value.type.element);
  Require(
      element.blob_code != 0 && record.type_code == element.blob_code, value,
      "type code " + std::to_string(record.type_code) + " is not that of " + value.type.element);
  const uint64_t spare_bits =
      value.type.bytes() * 8 - ElementCount(value.type.shape) * element.bits;
  Require(record.bytes == static_cast<uint64_t>(value.type.bytes()) &&
              (options_.lenient || record.unused_bits == spare_bits),
          value,
          "a length of " + std::to_string(record.bytes) + " bytes with " +
              std::to_string(record.unused_bits) + " bits unused does not fit " +
              value.type.ToString());
  return record.data_offset;
}

std::vector<uint8_t> BlobReader::Read(const Value& value) {
  const uint64_t offset = Locate(value);
  std::vector<uint8_t> data(value.type.bytes());
  Require(ReadAt(Open(value).stream, offset, data.data(), data.size()), value, "it cannot be read");
  if (options_.misread_weights) {
    // Wrapping around keeps the garbage plausible and finite, which is the hard case to notice.
    const int64_t slip = data.size() > kBlock ? kBlock : data.size() > 2 ? 2 : 0;
    std::rotate(data.begin(), data.begin() + slip, data.end());
  }
  return data;
}

}  // namespace sim
