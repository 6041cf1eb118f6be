#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/text/grammar.h"

namespace anelmd {

// What an answer must look like. output.proto describes each kind.
struct Constraint {
  enum class Kind : uint8_t { kJsonSchema, kRegex, kChoices, kLark };

  Kind kind = Kind::kJsonSchema;
  std::string text;
  std::vector<std::string> choices;
};

// INVALID_CONSTRAINT gives the cause and the remedy.
absl::StatusOr<Matcher> CompileConstraint(const GrammarCompiler& compiler,
                                          const Constraint& constraint);

}  // namespace anelmd
