#pragma once

#include <optional>

#include "daemon/base/out_of_memory.h"
#include "daemon/loader/weight_memory.h"
#include "daemon/platform/priority.h"
#include "daemon/platform/thread.h"

namespace anelmd {

// What `work` returns. If other models are in memory, and so may be streaming, it runs on a thread
// that gives way to them. It must start nothing that outlives it, which would stay slow.
template <typename Work>
auto RunBehindStreams(const WeightMemory& memory, const Work& work) -> decltype(work()) {
  if (memory.used() == 0) return work();
  std::optional<decltype(work())> result;
  ASSIGN_OR_RETURN(Thread thread, Thread::Start("anelm-load", [&] {
                     LowerThisThreadsPriority();
                     result.emplace(CatchOutOfMemory(work));
                   }));
  thread.Join();
  return *std::move(result);
}

}  // namespace anelmd
