#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "daemon/backend/ane/compiler/compiler.h"
#include "daemon/backend/ane/device/device.h"
#include "daemon/backend/ane/tenants.h"
#include "daemon/backend/kv_ledger.h"
#include "daemon/backend/paged_backend.h"
#include "daemon/base/cancel.h"
#include "daemon/base/progress.h"
#include "daemon/model/spec.h"

namespace anelmd::ane {

struct BackendOptions {
  Form form = Form::kLean;
  // From Compiler::Ladder(), and not empty. The most slots among them are the context.
  std::vector<Shape> ladder;
  // As for Compiler::Write(). Backends of one compiler may share it.
  std::filesystem::path root;
  // If set, a load that is waited for may take program slots from the idle ones among these.
  std::shared_ptr<Tenants> tenants;
  // If set, a shape serves only once this has passed it, each time that it is loaded. It runs on
  // the loading thread, with a backend that has only that shape and shares no slot with a session.
  // A failure refuses the shape, unless it is one of that backend's steps, which MustRetry().
  std::function<absl::Status(Shape, Backend&, const Cancellation&)> check;
};

struct BackendState {
  Form form = Form::kLean;
  std::vector<Shape> ladder;
  std::vector<Shape> loaded;
  std::array<int64_t, 3> bytes_by_format = {};  // indexed by WeightFormat
  bool simulated = false;
};

// One model on the Neural Engine, in one form. Pages in host memory are the truth, and the device
// holds copies of the positions in use, so a lost worker costs only time.
//
// A thread of its own loads the ladder's later shapes on demand, and reloads what was lost. Hence
// Prepare() may ask for a wait, and Step() for a retry: see StepWhenPrepared(). Prepare() fails
// with CONTEXT_OVERFLOW if no shape that is large enough will load, and either call fails with
// BACKEND_FAILED when a fault keeps coming back.
//
// Once a sequence overflows, all of its logits are NaN until it is truncated to before that point.
class AneBackend : public PagedBackend {
 public:
  // Blocks until the head and the ladder's first shape are loaded. `spec` is the compiler's, and
  // `progress` may be empty. The ledger must outlive the backend. FaultOf() tells the failures of
  // the device apart: kNoSlot if other models hold too many of its programs.
  static absl::StatusOr<std::unique_ptr<AneBackend>> Create(
      std::shared_ptr<Device> device, const ModelSpec& spec, Compiler compiler,
      BackendOptions options, KvLedger& ledger, const ProgressCallback& progress,
      const Cancellation& cancellation);

  // The rest may be called from any thread.
  [[nodiscard]] virtual BackendState state() const = 0;

  // Blocks until a shape of the ladder is loaded, ahead of demand.
  virtual absl::Status Load(Shape shape, const ProgressCallback& progress,
                            const Cancellation& cancellation) = 0;

  // Whether a step starts the load of a shape that would only have made it cheaper. On at first.
  virtual void SeekCheaperShapes(bool seek) = 0;

 protected:
  using PagedBackend::PagedBackend;
};

}  // namespace anelmd::ane
