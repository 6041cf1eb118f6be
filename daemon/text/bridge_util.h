#pragma once

#include <string>
#include <string_view>

#include "daemon/text/bridge/bridge.h"

namespace anelmd {

inline AnelmText ToBridge(std::string_view text) { return {text.data(), text.size()}; }

inline std::string_view FromBridge(AnelmText text) { return {text.data, text.size}; }

inline AnelmSink SinkInto(std::string& out) {
  return {&out, [](void* context, AnelmText bytes) noexcept {
            static_cast<std::string*>(context)->assign(FromBridge(bytes));
          }};
}

}  // namespace anelmd
