// Typed handles, and the boundary between the C functions and the C++ behind them (rules 2 and 7).
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

namespace sim {

enum Status : int32_t {
  kOk = 0,
  kInvalidArgument = 1,
  kInvalidOperation = 2,
  kAllocationFailed = 3,
  kOutOfBounds = 4,
  kCompileFailed = 11,
  kLoadFailed = 13,
};

// Ends a call with a status. With a rule, it is the caller's fault and is logged as a violation.
struct Failure : std::runtime_error {
  Failure(Status code, int broken_rule, const std::string& message)
      : std::runtime_error(message), status(code), rule(broken_rule) {}
  Status status;
  int rule;
};

inline constexpr int kNoRule = 0;

void Require(bool holds, Status status, int rule, const std::string& message);

// Runs the body of a C function under the library's one lock, and turns a Failure into its status.
int32_t Call(const char* function, const std::function<void()>& body);

// Within Call(): runs slow work without the lock.
void Unlocked(const std::function<void()>& work);

// This thread's last failure. The next call clears it.
const std::string& LastError();

// What a handle refers to. It outlives its handle for as long as other objects refer to it.
struct Object {
  virtual ~Object() = default;
  // May refuse, by throwing, before the handle is released.
  virtual void OnRelease() {}
  bool released = false;
};

// The rest are for use within Call(). Each type names itself in kKind.
void Publish(void** out, const char* kind, std::shared_ptr<Object> object);
std::shared_ptr<Object> Find(void* handle, const char* kind);
void Release(void** address, const char* kind);

template <typename T>
std::shared_ptr<T> Create(void** out) {
  auto object = std::make_shared<T>();
  Publish(out, T::kKind, object);
  return object;
}

template <typename T>
std::shared_ptr<T> Get(void* handle) {
  return std::static_pointer_cast<T>(Find(handle, T::kKind));
}

template <typename T>
T* NotNull(T* pointer) {
  if (!pointer) throw Failure(kInvalidArgument, 2, "a pointer is null");
  return pointer;
}

}  // namespace sim
