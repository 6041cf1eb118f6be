#include "tools/bench/shape.h"

#include <array>
#include <cstdint>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

namespace anelm_bench {
namespace {

using Sizes = std::map<std::string, double>;

Sizes ReadConfig(std::istream& file) {
  Sizes sizes;
  const auto config = nlohmann::json::parse(file, nullptr, /*allow_exceptions=*/false);
  for (const auto& entry : config.items()) {
    if (entry.value().is_number()) sizes[entry.key()] = entry.value().get<double>();
  }
  return sizes;
}

uint64_t ReadInteger(std::istream& file, int bytes) {
  uint64_t value = 0;
  for (int i = 0; i < bytes; ++i) value |= uint64_t{static_cast<uint8_t>(file.get())} << (8 * i);
  return value;
}

// Passes over a value, and gives it if it is an integer, or its length if it has one.
uint64_t ReadGgufValue(std::istream& file, uint64_t type, bool in_array = false) {
  constexpr uint64_t kString = 8;
  constexpr uint64_t kArray = 9;
  constexpr std::array kBytesByType = {1, 1, 2, 2, 4, 4, 4, 1, 8, 4, 8, 8, 8};
  if (type >= kBytesByType.size() || (type == kArray && in_array)) {
    file.setstate(std::ios::failbit);
    return 0;
  }
  const uint64_t value = ReadInteger(file, kBytesByType[type]);
  if (type == kString) file.ignore(static_cast<std::streamsize>(value));
  if (type != kArray) return value;
  const uint64_t count = ReadInteger(file, 8);
  for (uint64_t i = 0; i < count && file; ++i) ReadGgufValue(file, value, /*in_array=*/true);
  return count;
}

// The keys lose their first word, which for a size is the architecture.
Sizes ReadGguf(std::istream& file) {
  constexpr uint64_t kLongestKey = 65535;
  Sizes sizes;
  file.ignore(16);  // the magic, the version and the count of tensors
  for (uint64_t left = ReadInteger(file, 8); left > 0 && file; --left) {
    std::string key(std::min(ReadInteger(file, 8), kLongestKey), '\0');
    file.read(key.data(), std::ssize(key));
    const uint64_t value = ReadGgufValue(file, ReadInteger(file, 4));
    sizes[key.substr(key.find('.') + 1)] = static_cast<double>(value);
  }
  return file ? sizes : Sizes();
}

}  // namespace

std::optional<Shape> ReadShape(const std::filesystem::path& model) {
  std::error_code error;
  const bool folder = std::filesystem::is_directory(model, error);
  std::ifstream file(folder ? model / "config.json" : model, std::ios::binary);
  Sizes sizes = folder ? ReadConfig(file) : ReadGguf(file);
  const auto size = [&](const char* in_config, const char* in_gguf) {
    return sizes[folder ? in_config : in_gguf];
  };
  Shape shape{.layers = size("num_hidden_layers", "block_count"),
              .hidden = size("hidden_size", "embedding_length"),
              .ffn = size("intermediate_size", "feed_forward_length"),
              .heads = size("num_attention_heads", "attention.head_count"),
              .kv_heads = size("num_key_value_heads", "attention.head_count_kv"),
              .head_dim = size("head_dim", "attention.key_length"),
              .vocabulary = size("vocab_size", "ggml.tokens")};
  if (shape.layers * shape.hidden * shape.ffn * shape.heads * shape.vocabulary <= 0) return {};
  if (shape.kv_heads == 0) shape.kv_heads = shape.heads;
  if (shape.head_dim == 0) shape.head_dim = shape.hidden / shape.heads;
  return shape;
}

}  // namespace anelm_bench
