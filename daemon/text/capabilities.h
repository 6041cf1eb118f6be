#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "daemon/model/description.h"

namespace anelmd {

inline constexpr std::string_view kOpenThought = "<think>";
inline constexpr std::string_view kCloseThought = "</think>";
inline constexpr std::string_view kAfterThought = "\n\n";

// How a family of models writes tool calls.
enum class CallFormat : uint8_t {
  kTagged,  // Qwen: <tool_call>{"name": …, "arguments": …}</tool_call> for each, after any text
  kListed,  // Mistral: [TOOL_CALLS][{"name": …, "arguments": …, "id": …}, …]
  kBare,    // Llama 3: one {"name": …, "parameters": …} as the whole answer
};

// The token that begins calls, which kBare may leave out.
std::string_view CallMarker(CallFormat format);
inline constexpr std::string_view kCloseCall = "</tool_call>";

// The tokens that stand before each part of a text with a gap.
struct InfillMarkers {
  std::string_view prefix, suffix, middle;
  std::array<std::string_view, 3> ends;  // others that end the gap; a model may lack them
};

// What a model's templates and tokens let it do.
struct Capabilities {
  std::optional<CallFormat> calls;  // unset unless it is shown tools, and calls them in a known way
  bool reasoning = false;
  const InfillMarkers* infill = nullptr;
};

// Takes milliseconds, since it builds no tokenizer.
Capabilities CapabilitiesOf(const TokenizerData& data);

}  // namespace anelmd
