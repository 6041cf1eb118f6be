#pragma once

#include "daemon/base/status.h"
#include "daemon/model/json.h"
#include "daemon/model/spec.h"

namespace anelmd {

// ParseModelConfig() for a config that is already parsed. Private to this folder.
absl::StatusOr<ModelSpec> SpecFromConfig(const Json& config);

}  // namespace anelmd
