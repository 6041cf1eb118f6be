#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace anelmd {

// Clients refuse more than 8 KiB of trailers, and percent-encoding may triple the text.
inline constexpr size_t kMaxStatusTextBytes = 2000;

// `text` as valid UTF-8, without which a client cannot parse a message. A byte that belongs to no
// character, as a path may hold, becomes U+FFFD.
std::string SendableText(std::string_view text);

// The same in at most kMaxStatusTextBytes. A long text loses its middle, since the cause comes
// first and the remedy last.
std::string SendableStatusText(std::string_view text);

}  // namespace anelmd
