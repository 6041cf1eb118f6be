#pragma once

#include <string_view>

namespace anelmd {

// Holds SIGTERM and SIGINT for WaitForStopSignal(), and ignores SIGPIPE. Threads inherit this, so
// call it before any is started.
void BlockStopSignals();

// Blocks until SIGTERM or SIGINT comes, and returns its name.
std::string_view WaitForStopSignal();

// Lets a further SIGTERM or SIGINT end the process at once, for as long as this thread lives.
void UnblockStopSignals();

// Raises the limit on open files as far as is allowed and useful: a connection takes two, and
// macOS starts a process with 256.
void RaiseOpenFileLimit();

}  // namespace anelmd
