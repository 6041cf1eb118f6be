#pragma once

#include <string>

#include "tools/anelmctl/commands.h"

// `service gateway`: anelm-gateway as a job of this user's.
namespace anelmctl::service::gateway {

// Its Arguments::words are the flags that were given, each as VARIABLE=VALUE.
Command Install;
Command Uninstall;
Command Start;
Command Stop;
Command Restart;
Command Status;
Command Logs;

// One of the gateway's variables: this shell's, else the installed job's, else empty.
std::string SettingOf(const std::string& variable);

}  // namespace anelmctl::service::gateway
