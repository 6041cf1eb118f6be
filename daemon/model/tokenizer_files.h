#pragma once

#include <filesystem>

#include "daemon/base/status.h"
#include "daemon/model/description.h"

namespace anelmd {

// Gathers the tokenizer, its special tokens and the chat templates, giving each file the
// precedence that transformers does. tokenizer.json is not parsed here. Private to this folder.
absl::StatusOr<TokenizerData> ReadTokenizerFiles(const std::filesystem::path& folder);

}  // namespace anelmd
