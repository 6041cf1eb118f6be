#pragma once

#include <memory>
#include <utility>

#include "daemon/backend/ane/device/device.h"
#include "daemon/platform/shared_memory.h"

namespace anelmd::worker {

// Staging that both the daemon and the worker map.
class SharedStaging : public ane::Staging {
 public:
  SharedStaging(uint64_t id, std::unique_ptr<SharedMemory> memory)
      : id_(id), memory_(std::move(memory)) {}

  [[nodiscard]] std::span<uint16_t> data() const override {
    return {reinterpret_cast<uint16_t*>(memory_->data()), memory_->size() / sizeof(uint16_t)};
  }

  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] const SharedMemory& memory() const { return *memory_; }

 private:
  uint64_t id_;
  std::unique_ptr<SharedMemory> memory_;
};

}  // namespace anelmd::worker
