#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "absl/synchronization/notification.h"
#include "daemon/backend/cpu/weight_file.h"
#include "daemon/platform/thread.h"

namespace anelmd::cpu {

// Packed weights in memory, whether made or mapped.
struct PackedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

// Packed weights on disk, so that a model is packed only once. Whatever goes wrong here is logged
// and costs only time. Thread-safe.
class WeightCache {
 public:
  // Makes the folder when it first has something to keep. With `max_bytes` of 0 it keeps nothing.
  WeightCache(std::filesystem::path folder, int64_t max_bytes);
  WeightCache(const WeightCache&) = delete;
  WeightCache& operator=(const WeightCache&) = delete;
  // Finishes what Store() has begun.
  ~WeightCache() { Flush(); }

  // Maps and checks what was stored under `key`, if that is there and whole. Blocks.
  std::optional<PackedBytes> Find(const WeightKey& key, size_t bytes, ThreadPool& pool);

  // Returns at once, and writes in the background, after making room by deleting the least
  // recently used files. `model` is what uses the weights.
  void Store(const WeightKey& key, const PackedBytes& weights,
             const std::weak_ptr<const void>& model);

  // Waits until nothing is being written.
  void Flush();

  // Deletes the files of models that have changed or are gone.
  void DropOrphans();

 private:
  struct Write {
    std::string name;
    std::weak_ptr<const void> model;
    absl::Notification hurry;
    std::atomic<bool> done = false;
    Thread thread;  // last, so that it is joined before the rest goes
  };

  template <typename Filter>
  void FinishWrites(const Filter& wanted);
  absl::Status WriteNow(const WeightKey& key, std::span<const std::byte> weights);
  void TrimTo(int64_t bytes) const;

  const std::filesystem::path folder_;
  const int64_t max_bytes_;
  std::mutex disk_mutex_;  // held from making room until it is filled
  std::mutex writes_mutex_;
  std::list<Write> writes_;
};

}  // namespace anelmd::cpu
