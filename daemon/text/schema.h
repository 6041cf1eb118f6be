#pragma once

#include <string>
#include <string_view>

#include "daemon/base/status.h"
#include "daemon/text/grammar.h"

// JSON Schemas as apps write them, made into ones that llguidance enforces. White space is bounded,
// and an object that lists its properties gets no others unless it says so, since small models
// would go on for ever with either.
namespace anelmd {

// INVALID_CONSTRAINT names the keyword that cannot be enforced.
absl::StatusOr<Matcher> CompileSchema(const GrammarCompiler& compiler, std::string_view schema);

// A schema for a tool's arguments, which are an object on one line. It may not compile.
absl::StatusOr<std::string> ArgumentsSchema(std::string_view parameters);

struct LoosenedSchema {
  std::string schema;  // which compiles
  std::string cause;   // of what had to be left out; empty if nothing was
};

// As much of ArgumentsSchema() as can be enforced.
LoosenedSchema LoosenArgumentsSchema(const GrammarCompiler& compiler, std::string_view parameters);

}  // namespace anelmd
