#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/text/capabilities.h"
#include "daemon/text/tokenizer.h"
#include "daemon/text/tools.h"

namespace anelmd {

// How one model writes calls to some tools: as a grammar that holds it to them, and as a test for
// where one begins. The two agree on every text. The tokenizer must outlive it.
class CallSyntax {
 public:
  // What the start of an answer is, in a format that needs no marker.
  enum class Start : uint8_t { kText, kUndecided, kCall };

  // MODEL_CORRUPT if the tokenizer lacks the format's markers.
  static absl::StatusOr<CallSyntax> Create(const Tokenizer& tokenizer, CallFormat format,
                                           std::vector<Tool> tools);

  [[nodiscard]] bool needs_marker() const { return format_ != CallFormat::kBare; }
  [[nodiscard]] std::optional<TokenId> marker() const { return marker_; }

  // A call once it has named one of the tools. Any other JSON is an answer.
  [[nodiscard]] Start Classify(std::string_view text) const;

  // Of the answers that Classify() never takes for calls.
  [[nodiscard]] absl::StatusOr<Matcher> CompileOtherText() const;

  // Of a reply's calls, from their marker to the reply's end. What cannot be enforced of a tool's
  // schema adds to `warnings`, or is INVALID_CONSTRAINT if the tool is strict.
  [[nodiscard]] absl::StatusOr<Matcher> CompileCalls(bool single,
                                                     std::vector<std::string>& warnings) const;

 private:
  CallSyntax(const Tokenizer& tokenizer, CallFormat format, std::vector<Tool> tools);

  [[nodiscard]] std::string CallsGrammar(bool single,
                                         const std::vector<std::string>& schemas) const;

  const Tokenizer* tokenizer_;
  CallFormat format_;
  std::vector<Tool> tools_;
  std::optional<TokenId> marker_, closer_;
};

}  // namespace anelmd
