#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace anelm_gateway {

// Counts the requests in flight. Thread-safe. Must outlive every ticket.
class Admission {
 public:
  // A request is in flight while a copy of its ticket lasts.
  using Ticket = std::shared_ptr<void>;

  explicit Admission(int most) : most_(most) {}

  // Throws ApiError: 429 when full, and 503 after Drain().
  Ticket Enter();

  // Admits no more, and waits for those in flight. False if they outlast `patience`.
  bool Drain(std::chrono::seconds patience);

 private:
  void Leave();

  const int most_;
  std::mutex mutex_;
  std::condition_variable left_;
  int count_ = 0;
  bool draining_ = false;
};

}  // namespace anelm_gateway
