// The input is the weights of a tiny Qwen2. One that starts with a brace is only their JSON header,
// so that its length may change.

#include <cstring>
#include <string>

#include "daemon/model/description.h"
#include "tests/fuzz/read_weights.h"
#include "tests/support/files.h"

namespace anelmd::fuzz {
namespace {

size_t DataBytesOf(const std::string& file) {
  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, file.data(), sizeof header_bytes);
  return file.size() - sizeof header_bytes - header_bytes;
}

}  // namespace

bool Try(std::string_view input) {
  static const std::filesystem::path original = test::DataPath("models/qwen2");
  static const ModelSpec spec = ReadModelDescription(original).value().spec;
  static const size_t data_bytes = DataBytesOf(test::Slurp(original / "model.safetensors"));

  std::string content(input);
  const uint64_t length = input.size();
  if (input.starts_with('{')) content.insert(0, reinterpret_cast<const char*>(&length), 8);
  Overwrite(Scratch() / "model.safetensors", content,
            input.starts_with('{') ? content.size() + data_bytes : 0);
  return ReadWeights(Scratch(), spec);
}

}  // namespace anelmd::fuzz
