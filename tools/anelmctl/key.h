#pragma once

#include <string>
#include <vector>

#include "tools/anelmctl/commands.h"

// The gateway's keys. These call no daemon. Arguments::files holds --api-key-file, if it was given.
namespace anelmctl {

Command AddKey;
Command ListKeys;
Command RevokeKeys;

// From that file, or if it is empty from the gateway's. Throws anelm::Error.
std::vector<std::string> KeyNames(const std::string& file);

}  // namespace anelmctl
