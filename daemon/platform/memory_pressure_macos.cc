#include <dispatch/dispatch.h>

#include "daemon/platform/memory_pressure.h"

namespace anelmd {
namespace {

class DispatchWatch final : public PressureWatch {
 public:
  DispatchWatch(PressureHandler handler, dispatch_queue_t queue, dispatch_source_t source)
      : handler_(std::move(handler)), queue_(queue), source_(source) {
    dispatch_set_context(source_, this);
    dispatch_source_set_event_handler_f(source_, OnEvent);
    dispatch_resume(source_);
  }
  DispatchWatch(const DispatchWatch&) = delete;
  DispatchWatch& operator=(const DispatchWatch&) = delete;

  ~DispatchWatch() override {
    // On the handler's own serial queue, so that none is running and none follows.
    dispatch_sync_f(queue_, source_, [](void* source) {
      dispatch_source_cancel(static_cast<dispatch_source_t>(source));
    });
    dispatch_release(source_);
    dispatch_release(queue_);
  }

 private:
  static void OnEvent(void* context) {
    const auto& self = *static_cast<const DispatchWatch*>(context);
    const bool critical =
        (dispatch_source_get_data(self.source_) & DISPATCH_MEMORYPRESSURE_CRITICAL) != 0;
    self.handler_(critical ? MemoryPressure::kCritical : MemoryPressure::kWarning);
  }

  const PressureHandler handler_;
  dispatch_queue_t queue_;
  dispatch_source_t source_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PressureWatch>> WatchMemoryPressure(PressureHandler handler) {
  dispatch_queue_t queue = dispatch_queue_create("anelm-pressure", DISPATCH_QUEUE_SERIAL);
  dispatch_source_t source = dispatch_source_create(
      DISPATCH_SOURCE_TYPE_MEMORYPRESSURE, 0,
      DISPATCH_MEMORYPRESSURE_WARN | DISPATCH_MEMORYPRESSURE_CRITICAL, queue);
  if (source == nullptr) {
    dispatch_release(queue);
    return Error(Reason::kIoFailed, "the system gave no source of memory pressure events");
  }
  return std::make_unique<DispatchWatch>(std::move(handler), queue, source);
}

}  // namespace anelmd
