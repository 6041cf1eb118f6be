#include "daemon/text/constraint.h"

#include <algorithm>

#include "daemon/text/ordered_json.h"
#include "daemon/text/schema.h"

namespace anelmd {

absl::StatusOr<Matcher> CompileConstraint(const GrammarCompiler& compiler,
                                          const Constraint& constraint) {
  using enum Constraint::Kind;
  if (constraint.kind == kJsonSchema) return CompileSchema(compiler, constraint.text);

  size_t bytes = constraint.text.size();
  for (const std::string& choice : constraint.choices) bytes += choice.size() + 1;
  if (bytes > kMaxGrammarBytes) {
    return Error(Reason::kInvalidConstraint, "the constraint has {} bytes; give at most {}", bytes,
                 kMaxGrammarBytes);
  }
  if (bytes == 0 || std::ranges::any_of(constraint.choices, &std::string::empty)) {
    return Error(Reason::kInvalidConstraint,
                 "the constraint, or one of its choices, is empty; give it some text");
  }
  std::string text = constraint.text;
  for (const std::string& choice : constraint.choices) {
    // One terminal, since the parser's rows are limited and the lexer's states far less so.
    text += (text.empty() ? "start: CHOICE\nCHOICE: " : " | ") + Quoted(choice);
  }
  const bool regex = constraint.kind == kRegex;
  absl::StatusOr<Matcher> matcher =
      compiler.Compile(regex ? GrammarCompiler::Kind::kRegex : GrammarCompiler::Kind::kLark, text);
  if (matcher.ok()) return matcher;
  return Error(Reason::kInvalidConstraint, "the {} cannot be enforced: {}; correct or simplify it",
               regex ? "regular expression" : "grammar", MessageOf(matcher.status()));
}

}  // namespace anelmd
