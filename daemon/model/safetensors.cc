#include "daemon/model/safetensors.h"

#include <algorithm>
#include <cstring>

#include "daemon/base/units.h"
#include "daemon/model/folder.h"
#include "daemon/model/json.h"

namespace anelmd {
namespace {

constexpr int64_t kLengthBytes = 8;
constexpr int64_t kMaxHeaderBytes = 16 * kMiB;  // a hundred thousand tensors

absl::StatusOr<std::string> ReadBytes(const ByteSource& source, int64_t offset, int64_t count) {
  std::string bytes(count, '\0');
  RETURN_IF_ERROR(source.ReadAt(offset, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

absl::StatusOr<std::string> ReadHeader(const ByteSource& source, std::string_view file) {
  const int64_t size = source.size();
  ASSIGN_OR_RETURN(const std::string start, ReadBytes(source, 0, std::min<int64_t>(size, 256)));
  RETURN_IF_ERROR(CheckNotPlaceholder(start, file));
  if (size <= kLengthBytes) return Damaged(file, fmt::format("is cut: it has {} bytes", size));
  uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length == 0 || length > kMaxHeaderBytes || start[kLengthBytes] != '{') {
    if (start.starts_with("GGUF") || start.starts_with("PK\3\4")) {
      return Error(Reason::kModelUnsupported,
                   "{} is a {} file under another name; use the model's real safetensors weights",
                   file, start.starts_with("GGUF") ? "GGUF" : "PyTorch or zip");
    }
    return Damaged(file, "does not start with a safetensors header");
  }
  const int64_t end = kLengthBytes + static_cast<int64_t>(length);
  if (end > size) {
    return Damaged(file,
                   fmt::format("is cut: it has {} bytes but should have more than {}", size, end));
  }
  return ReadBytes(source, kLengthBytes, end - kLengthBytes);
}

// Empty unless `list` holds only whole numbers from 0 up.
std::optional<std::vector<int64_t>> Counts(const Json& list) {
  if (!list.is_array()) return std::nullopt;
  std::vector<int64_t> counts;
  for (const Json& element : list.Elements()) {
    counts.push_back(element.AsInteger().value_or(-1));
    if (counts.back() < 0) return std::nullopt;
  }
  return counts;
}

absl::Status CheckLayout(const std::vector<StoredTensor>& tensors, int64_t data_start,
                         int64_t file_size, std::string_view file) {
  std::vector<const StoredTensor*> in_order;
  in_order.reserve(tensors.size());
  for (const StoredTensor& tensor : tensors) in_order.push_back(&tensor);
  std::sort(in_order.begin(), in_order.end(), [](const StoredTensor* a, const StoredTensor* b) {
    return std::pair(a->offset, a->bytes) < std::pair(b->offset, b->bytes);
  });
  int64_t end = data_start;
  for (const StoredTensor* tensor : in_order) {
    if (tensor->offset != end) {
      return Damaged(file, fmt::format("has bad offsets: {} before the tensor {}",
                                       tensor->offset < end ? "an overlap" : "a gap",
                                       QuoteName(tensor->name)));
    }
    end += tensor->bytes;
  }
  if (end == file_size) return absl::OkStatus();
  return Damaged(file, fmt::format("is {}: it has {} bytes but should have {}",
                                   file_size < end ? "cut" : "too long", file_size, end));
}

}  // namespace

absl::StatusOr<std::vector<StoredTensor>> ListSafetensors(const std::filesystem::path& path) {
  const std::string file = path.string();
  ASSIGN_OR_RETURN(const auto source, OpenModelFile(path));
  ASSIGN_OR_RETURN(const std::string text, ReadHeader(*source, file));
  const absl::StatusOr<Json> header = Json::ParseObject(text, file);
  if (!header.ok()) return Damaged(file, "has a header that is not valid JSON");
  const int64_t data_start = kLengthBytes + std::ssize(text);

  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header->Members()) {
    if (name == "__metadata__") continue;
    const auto dtype = entry["dtype"].AsString();
    const auto shape = Counts(entry["shape"]);
    const auto range = Counts(entry["data_offsets"]);
    if (!dtype || !shape) {
      return Damaged(file, fmt::format("gives the tensor {} no dtype or shape", QuoteName(name)));
    }
    if (!range || range->size() != 2 || range->front() > range->back()) {
      return Damaged(file, fmt::format("has bad offsets for the tensor {}: {}", QuoteName(name),
                                       entry["data_offsets"].Excerpt()));
    }
    tensors.push_back({.name = std::string(name),
                       .dtype = std::string(*dtype),
                       .shape = *shape,
                       .source = source,
                       .offset = data_start + range->front(),
                       .bytes = range->back() - range->front()});
  }
  RETURN_IF_ERROR(CheckLayout(tensors, data_start, source->size(), file));
  return tensors;
}

}  // namespace anelmd
