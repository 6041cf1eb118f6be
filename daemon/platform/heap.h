#pragma once

namespace anelmd {

// Call early, before threads allocate. glibc otherwise makes many heaps, and lets each keep up to
// 64 MiB of free memory at its top, which ReturnFreedMemory() cannot reach.
void KeepHeapLean();

// Hands the heap's free pages back to the system. It takes milliseconds, during which other threads
// may wait to allocate, so call it only after freeing something large.
void ReturnFreedMemory();

}  // namespace anelmd
