#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace anelmd {

// Nothing if the machine has no user of that name.
std::optional<uint32_t> FindUserId(const std::string& name);

}  // namespace anelmd
