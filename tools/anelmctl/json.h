#pragma once

#include "tools/common/json.h"

namespace anelmctl {

using anelm_tools::Json;

}  // namespace anelmctl
