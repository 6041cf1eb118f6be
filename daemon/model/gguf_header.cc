#include "daemon/model/gguf_header.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "daemon/base/units.h"
#include "daemon/model/folder.h"
#include "daemon/model/json.h"

namespace anelmd {
namespace {

// The largest vocabularies take some 15 MiB and a million elements.
constexpr int64_t kMaxHeaderBytes = 64 * kMiB;
constexpr uint64_t kMaxElements = 1 << 23;  // of all arrays together
constexpr uint64_t kMaxKeys = 1 << 14;
constexpr uint64_t kMaxTensors = 1 << 15;
constexpr uint64_t kMaxNameBytes = 1024;
constexpr uint64_t kMaxDimensions = 4;
constexpr int kMaxNesting = 4;
constexpr int64_t kMaxAlignment = 16 * kMiB;

enum class ValueType : uint32_t {
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kFloat32,
  kBool,
  kString,
  kArray,
  kUint64,
  kInt64,
  kFloat64,
};

// Reads the file from its start. After the first failure it gives only zeros and empty texts, so
// that callers need check status() only in loops and at the end.
class Cursor {
 public:
  Cursor(const ByteSource& source, const std::string& file) : source_(source), file_(file) {}

  // Valid until the next call.
  std::string_view Bytes(uint64_t count) {
    if (count > buffer_.size() - used_) Refill(count);
    if (!ok()) return {};
    used_ += count;
    return std::string_view(buffer_).substr(used_ - count, count);
  }

  template <typename Number>
  Number Read() {
    Number number = 0;
    const std::string_view bytes = Bytes(sizeof number);
    if (ok()) std::memcpy(&number, bytes.data(), bytes.size());
    return number;
  }

  std::string_view Text() { return Bytes(Read<uint64_t>()); }

  uint64_t Within(uint64_t count, uint64_t limit, std::string_view what) {
    if (count > limit) Fail(fmt::format("claims {} {}, over the limit of {}", count, what, limit));
    return ok() ? count : 0;
  }

  std::string Name() {
    return std::string(Bytes(Within(Read<uint64_t>(), kMaxNameBytes, "bytes in a name")));
  }

  void Fail(std::string_view problem) { status_.Update(Damaged(file_, problem)); }

  [[nodiscard]] bool ok() const { return status_.ok(); }
  [[nodiscard]] const absl::Status& status() const { return status_; }
  [[nodiscard]] int64_t position() const { return start_ + static_cast<int64_t>(used_); }

 private:
  void Refill(uint64_t count) {
    if (!ok()) return;
    start_ = position();
    used_ = 0;
    buffer_.clear();
    if (count > static_cast<uint64_t>(source_.size() - start_)) {
      Fail(fmt::format("is cut: its header goes on past its {} bytes", source_.size()));
    } else if (start_ + static_cast<int64_t>(count) > kMaxHeaderBytes) {
      Fail(fmt::format("has a header over the limit of {}", FormatBytes(kMaxHeaderBytes)));
    } else {
      const int64_t left = std::min(source_.size(), kMaxHeaderBytes) - start_;
      buffer_.resize(std::min(left, std::max(static_cast<int64_t>(count), 256 * kKiB)));
      status_ = source_.ReadAt(start_, std::as_writable_bytes(std::span(buffer_)));
    }
  }

  const ByteSource& source_;
  const std::string& file_;
  std::string buffer_;
  int64_t start_ = 0;  // of the buffer, in the file
  size_t used_ = 0;
  absl::Status status_;
};

double ReadNumber(Cursor& cursor, ValueType type) {
  switch (type) {
    case ValueType::kUint8:
    case ValueType::kBool:
      return cursor.Read<uint8_t>();
    case ValueType::kInt8:
      return cursor.Read<int8_t>();
    case ValueType::kUint16:
      return cursor.Read<uint16_t>();
    case ValueType::kInt16:
      return cursor.Read<int16_t>();
    case ValueType::kUint32:
      return cursor.Read<uint32_t>();
    case ValueType::kInt32:
      return cursor.Read<int32_t>();
    case ValueType::kUint64:
      return static_cast<double>(cursor.Read<uint64_t>());
    case ValueType::kInt64:
      return static_cast<double>(cursor.Read<int64_t>());
    case ValueType::kFloat32:
      return cursor.Read<float>();
    case ValueType::kFloat64:
      return cursor.Read<double>();
    default:
      cursor.Fail(fmt::format("has a value of the unknown type {}", static_cast<uint32_t>(type)));
      return 0;
  }
}

// `elements` counts those of every array so far.
GgufValue ReadArray(Cursor& cursor, int depth, uint64_t& elements) {
  const auto type = static_cast<ValueType>(cursor.Read<uint32_t>());
  const uint64_t count = cursor.Within(cursor.Read<uint64_t>(), kMaxElements, "array elements");
  elements = cursor.Within(elements + count, kMaxElements, "array elements");
  cursor.Within(depth, kMaxNesting, "levels of arrays");
  TextList texts;
  std::vector<double> numbers;
  for (uint64_t i = 0; i < count && cursor.ok(); ++i) {
    if (type == ValueType::kArray) {
      ReadArray(cursor, depth + 1, elements);
    } else if (type == ValueType::kString) {
      texts.Add(cursor.Text());
    } else {
      numbers.push_back(ReadNumber(cursor, type));
    }
  }
  if (type == ValueType::kArray) return {};
  return type == ValueType::kString ? GgufValue(std::move(texts)) : GgufValue(std::move(numbers));
}

GgufValue ReadValue(Cursor& cursor, uint64_t& elements) {
  const auto type = static_cast<ValueType>(cursor.Read<uint32_t>());
  if (type == ValueType::kArray) return ReadArray(cursor, 1, elements);
  if (type == ValueType::kString) return std::string(cursor.Text());
  return ReadNumber(cursor, type);
}

// Its offset is still from the start of the data.
GgufTensorEntry ReadTensorEntry(Cursor& cursor) {
  GgufTensorEntry entry{.name = cursor.Name()};
  entry.shape.resize(cursor.Within(cursor.Read<uint32_t>(), kMaxDimensions, "dimensions"));
  for (auto size = entry.shape.rbegin(); size != entry.shape.rend(); ++size) {
    *size = static_cast<int64_t>(cursor.Within(
        cursor.Read<uint64_t>(), std::numeric_limits<int>::max(), "values along one dimension"));
  }
  entry.type = cursor.Read<uint32_t>();
  entry.offset = static_cast<int64_t>(
      cursor.Within(cursor.Read<uint64_t>(), uint64_t{1} << 60, "as a tensor's offset"));
  return entry;
}

absl::Status CheckMagic(const ByteSource& source, const std::string& file) {
  std::string start(std::min<int64_t>(source.size(), 256), '\0');
  RETURN_IF_ERROR(source.ReadAt(0, std::as_writable_bytes(std::span(start))));
  if (start.starts_with("GGUF")) return absl::OkStatus();
  RETURN_IF_ERROR(CheckNotPlaceholder(start, file));
  for (const std::string_view older : {"lmgg", "fmgg", "tjgg"}) {
    if (!start.starts_with(older)) continue;
    return Error(Reason::kModelUnsupported,
                 "{} is in GGML's format from before GGUF; get a GGUF file of the model", file);
  }
  if (file.ends_with(".gguf")) return Damaged(file, "does not start as a GGUF file does");
  return Error(Reason::kModelNotFound,
               "{} is not a GGUF file; name one, or the folder that holds the model's config.json",
               file);
}

absl::Status CheckVersion(uint32_t version, const std::string& file) {
  if (version == 2 || version == 3) return absl::OkStatus();
  if (version != 0 && (version & 0xFFFFFF) == 0) {
    return Error(Reason::kModelUnsupported,
                 "{} is a big-endian GGUF file; get the usual, little-endian one", file);
  }
  return Error(Reason::kModelUnsupported,
               "{} is GGUF version {}, and anelm reads 2 and 3; get the model in one of those",
               file, version);
}

absl::Status PlaceTensors(GgufHeader& header, int64_t header_end, const std::string& file) {
  int64_t alignment = 32;
  if (header.values.contains("general.alignment")) {
    const auto* given = header.Find<double>("general.alignment");
    const bool in_range = given != nullptr && *given >= 1 && *given <= kMaxAlignment;
    alignment = in_range ? static_cast<int64_t>(*given) : 0;
    if (!std::has_single_bit(static_cast<uint64_t>(alignment))) {
      return Damaged(file, "has a general.alignment that is no power of two, or is too large");
    }
  }
  for (GgufTensorEntry& tensor : header.tensors) {
    if (tensor.offset % alignment != 0) {
      return Damaged(file, fmt::format("has bad offsets: the tensor {} is not aligned",
                                       QuoteName(tensor.name)));
    }
    tensor.offset += RoundUp(header_end, alignment);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GgufHeader> ReadGgufHeader(const ByteSource& source, const std::string& file) {
  RETURN_IF_ERROR(CheckMagic(source, file));
  Cursor cursor(source, file);
  cursor.Bytes(4);
  const auto version = cursor.Read<uint32_t>();
  RETURN_IF_ERROR(cursor.status());
  RETURN_IF_ERROR(CheckVersion(version, file));
  const uint64_t tensors = cursor.Within(cursor.Read<uint64_t>(), kMaxTensors, "tensors");
  const uint64_t keys = cursor.Within(cursor.Read<uint64_t>(), kMaxKeys, "keys");

  GgufHeader header;
  uint64_t elements = 0;
  for (uint64_t i = 0; i < keys && cursor.ok(); ++i) {
    const std::string key = cursor.Name();
    if (!header.values.emplace(key, ReadValue(cursor, elements)).second) {
      cursor.Fail(fmt::format("has the key {} twice", QuoteName(key)));
    }
  }
  for (uint64_t i = 0; i < tensors && cursor.ok(); ++i) {
    header.tensors.push_back(ReadTensorEntry(cursor));
  }
  RETURN_IF_ERROR(cursor.status());
  RETURN_IF_ERROR(PlaceTensors(header, cursor.position(), file));
  return header;
}

}  // namespace anelmd
