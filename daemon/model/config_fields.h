#pragma once

#include <optional>
#include <string_view>

#include "daemon/base/status.h"
#include "daemon/model/json.h"

// Typed values out of an object in config.json. The fallback stands for an absent or null key,
// which is an error where there is none. Private to this folder.
namespace anelmd {

// Each is several times what the largest published model of these families needs.
inline constexpr int kMaxVocabulary = 1 << 20;
inline constexpr int kMaxHiddenSize = 1 << 16;
inline constexpr int kMaxFfnSize = 1 << 18;
inline constexpr int kMaxLayers = 1024;
inline constexpr int kMaxHeads = 1024;
inline constexpr int kMaxHeadDim = 1024;
inline constexpr int kMaxContextLength = 1 << 24;

// MODEL_CORRUPT, saying what the key holds and what it should.
absl::Status BadField(const Json& object, std::string_view key, std::string_view expected);

// From 1 to `limit`.
absl::StatusOr<int> SizeField(const Json& object, std::string_view key, std::optional<int> fallback,
                              int limit);

// Positive, and well within a float's range.
absl::StatusOr<double> PositiveField(const Json& object, std::string_view key,
                                     std::optional<double> fallback);

// False by default.
absl::StatusOr<bool> FlagField(const Json& object, std::string_view key);

}  // namespace anelmd
