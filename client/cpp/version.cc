#include "anelm/version.h"

namespace anelm {

std::string_view Version() { return ANELM_VERSION; }

}  // namespace anelm
