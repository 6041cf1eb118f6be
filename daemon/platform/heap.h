#pragma once

namespace anelmd {

// Hands the heap's free pages back to the system. It takes milliseconds, during which other threads
// may wait to allocate, so call it only after freeing something large.
void ReturnFreedMemory();

}  // namespace anelmd
