#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "daemon/base/files.h"
#include "daemon/base/status.h"

// The header of one GGUF file. Private to this folder.
namespace anelmd {

// Many texts in one allocation, as a vocabulary needs.
class TextList {
 public:
  void Add(std::string_view text) {
    bytes_ += text;
    ends_.push_back(static_cast<uint32_t>(bytes_.size()));
  }
  [[nodiscard]] size_t size() const { return ends_.size(); }
  std::string_view operator[](size_t index) const {
    const uint32_t start = index == 0 ? 0 : ends_[index - 1];
    return std::string_view(bytes_).substr(start, ends_[index] - start);
  }

 private:
  std::string bytes_;
  std::vector<uint32_t> ends_;
};

// Writers differ in the widths that they use, so every number and flag is a double. An array of
// arrays is read past, and has no value.
using GgufValue = std::variant<std::monostate, double, std::string, std::vector<double>, TextList>;

// Nothing says yet that its bytes lie within the file.
struct GgufTensorEntry {
  std::string name;
  std::vector<int64_t> shape;  // outermost first; each is from 0 to 2^31 - 1
  uint32_t type = 0;
  int64_t offset = 0;  // from the start of the file; aligned
};

struct GgufHeader {
  // Null if the key is absent or holds another kind of value.
  template <typename Value>
  [[nodiscard]] const Value* Find(std::string_view key) const {
    const auto found = values.find(key);
    return found == values.end() ? nullptr : std::get_if<Value>(&found->second);
  }

  std::map<std::string, GgufValue, std::less<>> values;
  std::vector<GgufTensorEntry> tensors;
};

// Reads versions 2 and 3. Whatever the file's counts claim, time and memory are bounded by the
// bytes that it really has and by the limits in gguf_header.cc. `file` is for messages.
absl::StatusOr<GgufHeader> ReadGgufHeader(const ByteSource& source, const std::string& file);

}  // namespace anelmd
