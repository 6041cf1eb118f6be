#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/base/status.h"
#include "daemon/config/settings.h"

namespace anelmd {

inline constexpr std::chrono::hours kMaxKeepAlive(24 * 3650);

// The settings that an alias gives its model. An unset one is the daemon's.
struct ModelOptions {
  std::optional<BackendChoice> backend;
  std::optional<WeightsChoice> weights;
  int context_tokens = 0;  // 0 for the model's own
  std::optional<std::chrono::milliseconds> keep_alive;
  std::string draft_model;  // any model's name; empty for none

  friend bool operator==(const ModelOptions&, const ModelOptions&) = default;
};

// Empty text stands for an unset choice, both ways.
absl::StatusOr<std::optional<BackendChoice>> ParseBackendOption(std::string_view text);
absl::StatusOr<std::optional<WeightsChoice>> ParseWeightsOption(std::string_view text);
std::string_view OptionName(std::optional<BackendChoice> backend);
std::string_view OptionName(std::optional<WeightsChoice> weights);

}  // namespace anelmd
