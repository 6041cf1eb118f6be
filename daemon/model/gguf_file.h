#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/model/description.h"
#include "daemon/model/gguf_header.h"
#include "daemon/model/weights.h"

// A model in GGUF. Private to this folder.
namespace anelmd {

// A file's metadata and tensors, or those of all the parts of a split one.
class GgufFile {
 public:
  // Reads only headers. Every tensor then has a type that we read, lies within its file, and
  // overlaps no other.
  static absl::StatusOr<GgufFile> Open(const std::filesystem::path& path);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const GgufHeader& header() const { return header_; }
  [[nodiscard]] const std::map<std::string, Tensor>& tensors() const { return tensors_; }

  [[nodiscard]] bool Has(std::string_view key) const { return header_.values.contains(key); }

  // Empty for a key that is absent or no text.
  [[nodiscard]] std::string_view Text(std::string_view key) const;
  [[nodiscard]] std::optional<double> Number(std::string_view key) const;

  // The fallback stands for an absent key, which is an error where there is none.
  [[nodiscard]] absl::StatusOr<int> Size(std::string_view key, std::optional<int> fallback,
                                         int limit) const;
  [[nodiscard]] absl::StatusOr<double> Positive(std::string_view key,
                                                std::optional<double> fallback) const;

 private:
  absl::Status AddTensors(const GgufHeader& header, const std::shared_ptr<const ByteSource>& source,
                          const std::string& file);

  std::string name_;
  GgufHeader header_;  // of the first part
  std::map<std::string, Tensor> tensors_;
};

// Whether a model's path names a file, or a link to nothing, and not a folder.
bool NamesOneFile(const std::filesystem::path& path);

absl::StatusOr<ModelSpec> SpecFromGguf(const GgufFile& file);
absl::StatusOr<ModelWeights> WeightsFromGguf(const GgufFile& file, const ModelSpec& spec);

// Nothing unless the file names a pooling.
absl::StatusOr<std::optional<EmbeddingSpec>> EmbeddingFromGguf(const GgufFile& file,
                                                               const ModelSpec& spec);

// Fills in the tokenizer and the end tokens of a description that has its spec.
absl::Status ReadGgufTokenizer(const GgufFile& file, ModelDescription& model);

}  // namespace anelmd
