#include "daemon/base/cancel.h"

namespace anelmd {

void Cancellation::Cancel() {
  const std::lock_guard lock(mutex_);
  if (cancelled_.exchange(true, std::memory_order_acq_rel)) return;
  for (const auto& callback : callbacks_) callback();
}

OnCancel::OnCancel(const Cancellation& cancellation, std::function<void()> callback)
    : cancellation_(cancellation) {
  const std::lock_guard lock(cancellation_.mutex_);
  if (cancellation_.cancelled()) callback();
  entry_ = cancellation_.callbacks_.insert(cancellation_.callbacks_.end(), std::move(callback));
}

OnCancel::~OnCancel() {
  const std::lock_guard lock(cancellation_.mutex_);
  cancellation_.callbacks_.erase(entry_);
}

}  // namespace anelmd
