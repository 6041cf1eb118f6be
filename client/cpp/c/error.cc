#include <exception>
#include <new>
#include <string>

#include "anelm/version.h"
#include "client/cpp/c/boundary.h"

struct anelm_error {
  anelm::Error value;
};

namespace anelm::c {
namespace {

// Made at load time, since it is needed just when nothing can be made. Never freed.
anelm_error* const kOutOfMemory = new anelm_error{
    {Code::kResourceExhausted, Reason::kOutOfMemory, "this process is out of memory; free some"}};

Error InFlight() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return {Code::kInternal, Reason::kInternal, error.what()};
  } catch (...) {
    return {Code::kInternal, Reason::kInternal, "a callback threw; catch exceptions within it"};
  }
}

}  // namespace

void Report(anelm_error** error) noexcept {
  if (error == nullptr) return;
  try {
    *error = new anelm_error{InFlight()};
  } catch (...) {
    *error = kOutOfMemory;
  }
}

void Refuse(const std::string& message) {
  throw Error(Code::kInvalidArgument, Reason::kInvalidRequest, message);
}

}  // namespace anelm::c

// The view is of a literal, so a NUL follows it.
const char* anelm_version() { return anelm::Version().data(); }

const char* anelm_error_reason(const anelm_error* error) {
  return error != nullptr ? error->value.reason_name().c_str() : "";
}

bool anelm_error_is(const anelm_error* error, const char* reason) {
  return error != nullptr && reason != nullptr && error->value.reason_name() == reason;
}

const char* anelm_error_message(const anelm_error* error) {
  return error != nullptr ? error->value.what() : "";
}

int32_t anelm_error_code(const anelm_error* error) {
  return error != nullptr ? static_cast<int32_t>(error->value.code()) : 0;
}

void anelm_error_free(anelm_error* error) {
  if (error != anelm::c::kOutOfMemory) delete error;
}
