#pragma once

#include <string>
#include <string_view>

namespace anelmctl {

// The text of a file, whichever editor saved it: in UTF-8, with no BOM, and with "\n" for each line
// end. Throws anelm::Error, naming the file `name`, for bytes that are plainly no text.
std::string DecodeText(std::string_view bytes, std::string_view name);

}  // namespace anelmctl
