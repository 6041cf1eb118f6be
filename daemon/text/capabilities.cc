#include "daemon/text/capabilities.h"

#include <algorithm>
#include <string>

namespace anelmd {
namespace {

constexpr InfillMarkers kInfillFamilies[] = {
    {"<|fim_prefix|>",
     "<|fim_suffix|>",
     "<|fim_middle|>",
     {"<|endoftext|>", "<|fim_pad|>", "<|file_sep|>"}},
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>", {"<|endoftext|>", "<fim_pad>", "<file_sep>"}},
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>", {"<｜end▁of▁sentence｜>", "<|EOT|>"}},
};

bool HasToken(const TokenizerData& data, std::string_view spelling) {
  const std::string quoted = fmt::format("\"{}\"", spelling);
  return data.tokenizer_json.find(quoted) != std::string::npos ||
         data.tokenizer_config_json.find(quoted) != std::string::npos;
}

std::optional<CallFormat> CallFormatOf(const TokenizerData& data) {
  auto found = data.chat_templates.find("tool_use");
  if (found == data.chat_templates.end()) found = data.chat_templates.find("default");
  if (found == data.chat_templates.end()) return {};
  const auto holds = [&](std::string_view part) {
    return found->second.find(part) != std::string::npos;
  };
  const auto marks = [&](CallFormat format) {
    return holds(CallMarker(format)) && HasToken(data, CallMarker(format));
  };
  if (!holds("tools") || !holds("tool_calls")) return {};
  // Later members of two families keep the marker, but write no JSON object after it.
  if (holds("<function=") || holds("[ARGS]")) return {};
  if (marks(CallFormat::kTagged) && HasToken(data, kCloseCall)) return CallFormat::kTagged;
  if (marks(CallFormat::kListed)) return CallFormat::kListed;
  if (holds("ipython") && holds("\"parameters\"")) return CallFormat::kBare;
  return {};
}

}  // namespace

std::string_view CallMarker(CallFormat format) {
  if (format == CallFormat::kTagged) return "<tool_call>";
  return format == CallFormat::kListed ? "[TOOL_CALLS]" : "<|python_tag|>";
}

Capabilities CapabilitiesOf(const TokenizerData& data) {
  Capabilities can{.calls = CallFormatOf(data)};
  can.reasoning =
      !data.chat_templates.empty() && HasToken(data, kOpenThought) && HasToken(data, kCloseThought);
  const auto* family = std::ranges::find_if(kInfillFamilies, [&](const InfillMarkers& markers) {
    return HasToken(data, markers.prefix) && HasToken(data, markers.suffix) &&
           HasToken(data, markers.middle);
  });
  if (family != std::end(kInfillFamilies)) can.infill = family;
  return can;
}

}  // namespace anelmd
