#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "daemon/backend/coreml/runtime.h"
#include "daemon/config/settings.h"
#include "daemon/model/bundle_meta.h"
#include "daemon/platform/environment.h"

// What can be known of bundles without loading one.
namespace anelmd {

inline constexpr std::string_view kCoreMlVariable = "ANELM_COREML_LIBRARY";

// Core ML, or the stand-in that this variable names. It loads no model.
absl::StatusOr<coreml::Runtime> OpenCoreMl(const Environment& environment);

// OK if this daemon can run bundles. Otherwise MODEL_UNSUPPORTED, in words that follow a bundle's
// name.
absl::Status WhyNoBundles(const Settings& settings, const Environment& environment);

// The memory that a bundle's weights take. Fails if a part is missing or damaged.
absl::StatusOr<int64_t> MemoryOfBundle(const std::filesystem::path& folder, const BundleMeta& meta);

}  // namespace anelmd
