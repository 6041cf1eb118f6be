#pragma once

#include <filesystem>
#include <optional>

namespace anelm_bench {

// The sizes that decide how much work a token is.
struct Shape {
  double layers = 0;
  double hidden = 0;
  double ffn = 0;
  double heads = 0;
  double kv_heads = 0;
  double head_dim = 0;
  double vocabulary = 0;
};

// From a folder's config.json or a GGUF file's metadata. Nothing if we cannot read it.
std::optional<Shape> ReadShape(const std::filesystem::path& model);

}  // namespace anelm_bench
