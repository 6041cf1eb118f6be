#pragma once

#include <exception>

// A signal ends the program by unwinding, so that its peers and sessions end with it.
namespace anelm_bench {

class Interrupted : public std::exception {};

// A second signal of the same kind ends the program at once.
void CatchInterrupts();

bool IsInterrupted();
void ThrowIfInterrupted();

}  // namespace anelm_bench
