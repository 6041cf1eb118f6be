#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string_view>

#include "daemon/base/status.h"
#include "daemon/model/pooling.h"
#include "daemon/model/spec.h"

// What sentence-transformers saves beside a transformers model.
namespace anelmd {

inline constexpr std::string_view kModulesFile = "modules.json";
inline constexpr std::string_view kPoolingFile = "1_Pooling/config.json";
inline constexpr std::string_view kReadingFile = "sentence_bert_config.json";
inline constexpr std::string_view kPromptsFile = "config_sentence_transformers.json";
inline constexpr std::array kEmbeddingFiles = {kModulesFile, kPoolingFile, kReadingFile,
                                               kPromptsFile};

// Nothing unless the folder's modules include a pooling. `spec` is that of its config.json. For an
// embedding model, its context is lowered to the longest input and it is made to need no head.
// MODEL_UNSUPPORTED names a module or a setting that we lack.
absl::StatusOr<std::optional<EmbeddingSpec>> ReadEmbeddingFiles(const std::filesystem::path& folder,
                                                                ModelSpec& spec);

}  // namespace anelmd
