#include "daemon/model/gguf_file.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "daemon/model/folder.h"
#include "daemon/model/gguf_names.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

constexpr std::pair<uint32_t, ElementType> kTypes[] = {
    {0, ElementType::kF32},  {1, ElementType::kF16},  {30, ElementType::kBf16},
    {2, ElementType::kQ4_0}, {3, ElementType::kQ4_1}, {6, ElementType::kQ5_0},
    {7, ElementType::kQ5_1}, {8, ElementType::kQ8_0}, {10, ElementType::kQ2K},
    {11, ElementType::kQ3K}, {12, ElementType::kQ4K}, {13, ElementType::kQ5K},
    {14, ElementType::kQ6K}};

constexpr std::pair<uint32_t, std::string_view> kOtherTypes[] = {
    {9, "Q8_1"},    {15, "Q8_K"},   {16, "IQ2_XXS"},  {17, "IQ2_XS"},   {18, "IQ3_XXS"},
    {19, "IQ1_S"},  {20, "IQ4_NL"}, {21, "IQ3_S"},    {22, "IQ2_S"},    {23, "IQ4_XS"},
    {24, "I8"},     {25, "I16"},    {26, "I32"},      {27, "I64"},      {28, "F64"},
    {29, "IQ1_M"},  {34, "TQ1_0"},  {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"},
    {35, "TQ2_0"},  {39, "MXFP4"},  {40, "NVFP4"},    {41, "Q1_0"},     {42, "Q2_0"},
    {43, "F8_E4M3"}};

absl::StatusOr<ElementType> TypeOf(const GgufTensorEntry& entry, const std::string& file) {
  for (const auto& [id, type] : kTypes) {
    if (id == entry.type) return type;
  }
  std::string name = fmt::format("number {}", entry.type);
  for (const auto& [id, other] : kOtherTypes) {
    if (id == entry.type) name = other;
  }
  return Error(Reason::kModelUnsupported,
               "the tensor {} in {} has the type {}, which anelm does not read; use a file with "
               "only F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1 and Q2_K to Q6_K, such as the "
               "model's Q4_K_M or Q8_0",
               QuoteName(entry.name), file, name);
}

// Outer dimensions all count as rows.
absl::StatusOr<Tensor> TensorOf(const GgufTensorEntry& entry, const std::string& file) {
  Tensor tensor{.name = entry.name, .offset = entry.offset};
  ASSIGN_OR_RETURN(tensor.type, TypeOf(entry, file));
  int64_t values = 1;
  for (const int64_t size : entry.shape) {
    values *= size;
    if (values > std::numeric_limits<int>::max()) {
      return Error(Reason::kModelUnsupported,
                   "the tensor {} in {} is over anelm's limit of 2^31 values; pick a smaller model",
                   QuoteName(entry.name), file);
    }
  }
  tensor.columns = entry.shape.empty() ? 1 : static_cast<int>(entry.shape.back());
  if (values == 0 || tensor.columns % TraitsOf(tensor.type).unit_values != 0) {
    return Damaged(file, fmt::format("gives the tensor {} a shape that {} cannot have",
                                     QuoteName(entry.name), TraitsOf(tensor.type).name));
  }
  tensor.rows = static_cast<int>(values / tensor.columns);
  return tensor;
}

// Said before the types of its tensors, since another quantisation would not help.
absl::Status CheckArchitecture(const GgufFile& file) {
  constexpr std::string_view kPickAnother = "pick a Llama, Mistral, Qwen2 or Qwen3 text model";
  const std::string_view architecture = file.Text("general.architecture");
  if (file.Text("general.type") == "adapter") {
    return Error(Reason::kModelUnsupported,
                 "{} holds a LoRA adapter, not a whole model; merge it into its base model",
                 file.name());
  }
  if (architecture.empty()) return Damaged(file.name(), "names no general.architecture");
  const bool experts = file.Number(fmt::format("{}.expert_count", architecture)) > 1;
  if (experts || (architecture != "llama" && architecture != "qwen2" && architecture != "qwen3")) {
    return Error(Reason::kModelUnsupported, "{} has the {}architecture {}, which anelm lacks; {}",
                 file.name(), experts ? "mixture-of-experts " : "", QuoteName(architecture),
                 kPickAnother);
  }
  if (file.Number(fmt::format("{}.attention.causal", architecture)) == 0) {
    return Error(Reason::kModelUnsupported, "the model in {} attends in both directions; {}",
                 file.name(), kPickAnother);
  }
  return absl::OkStatus();
}

absl::Status CheckPart(const GgufHeader& header, size_t index, size_t parts,
                       const std::string& file) {
  const auto* number = header.Find<double>("split.no");
  const auto* count = header.Find<double>("split.count");
  // Merging parts leaves a count of 0.
  const bool split = count != nullptr && *count > 1;
  if (!split && parts == 1) return absl::OkStatus();
  if (parts == 1) {
    return Error(Reason::kModelCorrupt,
                 "{} is one of the {} parts of a split model; put them in one folder under their "
                 "own names, which end like -00001-of-00002.gguf",
                 file, *count);
  }
  if (split && *count == static_cast<double>(parts) && number != nullptr &&
      *number == static_cast<double>(index)) {
    return absl::OkStatus();
  }
  return Damaged(file, fmt::format("is not part {} of {}, as its name says", index + 1, parts));
}

}  // namespace

bool NamesOneFile(const fs::path& path) {
  std::error_code error;
  return HasEntry(path) && !fs::is_directory(path, error);
}

absl::StatusOr<GgufFile> GgufFile::Open(const fs::path& path) {
  const std::vector<std::string> parts = GgufParts(path.string());
  GgufFile file;
  file.name_ = parts.front();
  for (size_t index = 0; index < parts.size(); ++index) {
    ASSIGN_OR_RETURN(const auto source, OpenModelFile(parts[index]));
    ASSIGN_OR_RETURN(GgufHeader header, ReadGgufHeader(*source, parts[index]));
    RETURN_IF_ERROR(CheckPart(header, index, parts.size(), parts[index]));
    if (index == 0) {
      file.header_.values.swap(header.values);
      RETURN_IF_ERROR(CheckArchitecture(file));
    }
    RETURN_IF_ERROR(file.AddTensors(header, source, parts[index]));
  }
  return file;
}

absl::Status GgufFile::AddTensors(const GgufHeader& header,
                                  const std::shared_ptr<const ByteSource>& source,
                                  const std::string& file) {
  constexpr size_t kMaxTensors = 1 << 15;
  if (tensors_.size() + header.tensors.size() > kMaxTensors) {
    return Damaged(file, fmt::format("brings the model to over {} tensors", kMaxTensors));
  }
  std::vector<const Tensor*> in_order;
  in_order.reserve(header.tensors.size());
  for (const GgufTensorEntry& entry : header.tensors) {
    ASSIGN_OR_RETURN(Tensor tensor, TensorOf(entry, file));
    tensor.source = source;
    const auto [place, is_new] = tensors_.emplace(entry.name, std::move(tensor));
    if (!is_new) return Damaged(file, fmt::format("repeats the tensor {}", QuoteName(entry.name)));
    in_order.push_back(&place->second);
  }
  std::ranges::sort(in_order, {}, &Tensor::offset);
  int64_t end = 0;
  for (const Tensor* tensor : in_order) {
    if (tensor->offset < end) {
      return Damaged(file, fmt::format("has bad offsets: an overlap before the tensor {}",
                                       QuoteName(tensor->name)));
    }
    end = tensor->offset + tensor->bytes();
  }
  if (end <= source->size()) return absl::OkStatus();
  return Damaged(file,
                 fmt::format("is cut: it has {} bytes but should have {}", source->size(), end));
}

std::string_view GgufFile::Text(std::string_view key) const {
  const auto* text = header_.Find<std::string>(key);
  return text == nullptr ? std::string_view() : *text;
}

std::optional<double> GgufFile::Number(std::string_view key) const {
  const auto* number = header_.Find<double>(key);
  if (number == nullptr || !std::isfinite(*number)) return std::nullopt;
  return *number;
}

absl::StatusOr<int> GgufFile::Size(std::string_view key, std::optional<int> fallback,
                                   int limit) const {
  if (fallback && !Has(key)) return *fallback;
  if (header_.Find<std::vector<double>>(key) != nullptr) {
    return Error(Reason::kModelUnsupported,
                 "{} gives {} for each layer, which anelm lacks; pick a model whose layers are "
                 "all alike",
                 name_, key);
  }
  const double size = Number(key).value_or(0);
  if (size < 1 || size != std::floor(size)) {
    return Damaged(name_, fmt::format("has no positive whole number for {}", key));
  }
  if (size > limit) {
    return Error(
        Reason::kModelUnsupported,
        "{} in {} is {}, over anelm's limit of {}; check the file, or pick a smaller model", key,
        name_, size, limit);
  }
  return static_cast<int>(size);
}

absl::StatusOr<double> GgufFile::Positive(std::string_view key,
                                          std::optional<double> fallback) const {
  if (fallback && !Has(key)) return *fallback;
  const double number = Number(key).value_or(0);
  if (number >= 1e-30 && number <= 1e30) return number;
  return Damaged(name_, fmt::format("has no positive number for {}", key));
}

}  // namespace anelmd
