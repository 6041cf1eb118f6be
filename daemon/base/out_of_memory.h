#pragma once

#include <new>

#include "daemon/base/status.h"

namespace anelmd {

// What `work` returns, or OUT_OF_MEMORY if it throws std::bad_alloc.
template <typename Work>
auto CatchOutOfMemory(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return MakeError(Reason::kOutOfMemory,
                     "the machine is out of memory; free some, and try again");
  }
}

}  // namespace anelmd
