#include "daemon/base/version.h"

namespace anelmd {

std::string_view Version() { return ANELM_VERSION; }

}  // namespace anelmd
