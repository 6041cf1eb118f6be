#pragma once

#include <cstddef>
#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "anelm/error.h"
#include "client/cpp/c/include/anelm.h"

// What keeps exceptions and bad pointers from crossing between C and C++.
namespace anelm::c {

// Turns the exception in flight into *error, unless `error` is null.
void Report(anelm_error** error) noexcept;

// The body of a function that can fail, as anelm.h describes them.
template <typename Body>
std::invoke_result_t<Body> Try(anelm_error** error, const Body& body) noexcept {
  if (error != nullptr && *error != nullptr) return {};
  try {
    return body();
  } catch (...) {
    Report(error);
    return {};
  }
}

// The body of a setter, which has nowhere to report. A failure is kept for Checked().
template <typename Builder, typename Body>
void Edit(Builder* builder, const Body& body) noexcept {
  if (builder == nullptr || builder->failure) return;
  try {
    body(*builder);
  } catch (...) {
    builder->failure = std::current_exception();
  }
}

template <typename Builder>
const Builder& Checked(const Builder& builder) {
  if (builder.failure) std::rethrow_exception(builder.failure);
  return builder;  // NOLINT(bugprone-return-const-ref-from-parameter): temporaries are refused
}

template <typename Builder>
const Builder& Checked(const Builder&& builder) = delete;

[[noreturn]] void Refuse(const std::string& message);

template <typename Object>
Object& Required(Object* object, std::string_view what) {
  if (object == nullptr) Refuse(std::string(what) + " is NULL; check the call that gave it");
  return *object;
}

inline std::string Text(const char* text, std::string_view what) { return &Required(text, what); }

// For getters: what a handle wraps, or else an empty one.
template <typename Handle>
const auto& Of(const Handle* handle) noexcept {
  static const decltype(Handle::value) empty{};
  return handle != nullptr ? handle->value : empty;
}

template <typename Item>
const Item& At(const std::vector<Item>& items, size_t index) noexcept {
  static const Item empty{};
  return index < items.size() ? items[index] : empty;
}

template <typename Item>
const Item* Find(const std::vector<Item>& items, size_t index) noexcept {
  return index < items.size() ? &items[index] : nullptr;
}

// A handle for each value, for a list to lend.
template <typename Handle, typename Value>
std::vector<Handle> Wrap(std::vector<Value> values) {
  std::vector<Handle> handles;
  handles.reserve(values.size());
  for (Value& value : values) handles.push_back({std::move(value)});
  return handles;
}

}  // namespace anelm::c
