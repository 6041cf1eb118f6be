#pragma once

#include <memory>

#include "daemon/backend/backend.h"
#include "daemon/backend/cpu/packed_model.h"
#include "daemon/backend/cpu/thread_pool.h"
#include "daemon/backend/kv_ledger.h"

namespace anelmd::cpu {

// The kernels, the pool and the ledger must outlive the backend. Many models may share a pool.
std::unique_ptr<Backend> MakeCpuBackend(const Kernels& kernels, ThreadPool& pool,
                                        const std::shared_ptr<const PackedModel>& model,
                                        KvLedger& ledger);

}  // namespace anelmd::cpu
