#pragma once

#include <string>
#include <vector>

#include "anelm/embedding.h"
#include "anelm/model.h"

// The replies that are lists: of vectors, and of models.
namespace anelm_gateway {

// `model` is the name that the caller used.
std::string EmbeddingsReply(const anelm::EmbedResult& result, const std::string& model,
                            bool base64);

// Each goes by its `name`, which must be one that callers may see.
std::string ModelReply(const anelm::ModelInfo& model);
std::string ModelsReply(const std::vector<anelm::ModelInfo>& models);

}  // namespace anelm_gateway
