#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace anelmd {

// Clients refuse more than 8 KiB of trailers, and percent-encoding may triple the text.
inline constexpr size_t kMaxStatusTextBytes = 2000;

// `text` as valid UTF-8 of at most kMaxStatusTextBytes. A byte that belongs to no character
// becomes U+FFFD. A long text loses its middle, since the cause comes first and the remedy last.
std::string SendableStatusText(std::string_view text);

}  // namespace anelmd
