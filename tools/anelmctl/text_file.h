#pragma once

#include <string>
#include <string_view>

namespace anelmctl {

bool IsUtf16(std::string_view bytes);

// In UTF-8 with no BOM, and otherwise as it is. Throws anelm::Error, naming the file `name`, for
// damaged UTF-16.
std::string ToUtf8(std::string_view bytes, std::string_view name);

// The text of a file, whichever editor saved it: in UTF-8, with no BOM, and with "\n" for each line
// end. Throws anelm::Error, naming the file `name`, for bytes that are plainly no text.
std::string DecodeText(std::string_view bytes, std::string_view name);

}  // namespace anelmctl
