#pragma once

#include "tools/common/gateway_settings.h"

namespace anelmctl::service {

// Throws anelm::Error unless a server could listen there now. Connects to nothing.
void RequireFreePort(const anelm_tools::ListenAddress& address);

// Whether a server that listens there takes a connection.
bool Accepts(const anelm_tools::ListenAddress& address);

}  // namespace anelmctl::service
