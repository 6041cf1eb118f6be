#pragma once

#include <string>
#include <string_view>

namespace anelm_gateway {

enum class Endpoint { kChat, kText, kEmbeddings, kModels, kModel };

struct Route {
  Endpoint endpoint = Endpoint::kModels;
  std::string model = {};  // of kModel

  [[nodiscard]] bool has_body() const {
    return endpoint != Endpoint::kModels && endpoint != Endpoint::kModel;
  }
};

// `path` is decoded, and has no query. Doubled and closing slashes do not count. Throws an ApiError
// of 404 that names the route to use.
Route FindRoute(std::string_view path);

}  // namespace anelm_gateway
