#pragma once

#include <memory>

#include "daemon/backend/backend.h"
#include "daemon/backend/coreml/runner_slot.h"
#include "daemon/backend/kv_ledger.h"

namespace anelmd::coreml {

// A backend in which each sequence has one Core ML state, charged whole at its first step. It keeps
// every sequence's tokens, and computes them again if their state is lost.
//
// `info` gives the weights, the warnings, `greedy_only` and a limit on the context. `relaunch` must
// give the same geometry as `first`. The ledger must outlive the backend. OUT_OF_MEMORY if its
// budget does not hold one state.
absl::StatusOr<std::shared_ptr<Backend>> MakeBundleBackend(BackendInfo info, CheckedRunner first,
                                                           Launcher relaunch, KvLedger& ledger);

}  // namespace anelmd::coreml
