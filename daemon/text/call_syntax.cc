#include "daemon/text/call_syntax.h"

#include <algorithm>
#include <span>
#include <utility>

#include "daemon/text/ordered_json.h"
#include "daemon/text/schema.h"

namespace anelmd {
namespace {

using Start = CallSyntax::Start;

// What stands before the quoted name in a bare call. Llama 3.2 often copies the "type" from the
// tools that it was shown. Up to kMaxGap spaces or line ends may precede each piece, and the name.
constexpr std::string_view kPlainHead[] = {"{", R"("name")", ":"};
constexpr std::string_view kTypedHead[] = {"{", R"("type")", ":", R"("function")",
                                           ",", R"("name")", ":"};
constexpr std::span<const std::string_view> kHeads[] = {kPlainHead, kTypedHead};
constexpr size_t kMaxGap = 8;

// Takes a gap and `piece` off `text`. kCall if they were there.
Start Take(std::string_view piece, std::string_view& text) {
  text.remove_prefix(std::min({text.find_first_not_of(" \n"), text.size(), kMaxGap}));
  if (!text.starts_with(piece)) return piece.starts_with(text) ? Start::kUndecided : Start::kText;
  text.remove_prefix(piece.size());
  return Start::kCall;
}

// Defines the terminals GAP and HEAD.
std::string HeadTerminals() {
  std::string lark = fmt::format("GAP: /[ \\n]{{0,{}}}/\nHEAD: (", kMaxGap);
  for (const auto& head : kHeads) {
    if (&head != kHeads) lark += "| ";
    for (const std::string_view piece : head) lark += fmt::format("GAP {} ", Quoted(piece));
  }
  return lark + ") GAP\n";
}

std::string NameLiteral(const Tool& tool) { return Quoted(Quoted(tool.name)); }

}  // namespace

CallSyntax::CallSyntax(const Tokenizer& tokenizer, CallFormat format, std::vector<Tool> tools)
    : tokenizer_(&tokenizer),
      format_(format),
      tools_(std::move(tools)),
      marker_(tokenizer.Find(CallMarker(format))),
      closer_(format == CallFormat::kTagged ? tokenizer.Find(kCloseCall) : std::nullopt) {}

absl::StatusOr<CallSyntax> CallSyntax::Create(const Tokenizer& tokenizer, CallFormat format,
                                              std::vector<Tool> tools) {
  CallSyntax syntax(tokenizer, format, std::move(tools));
  if ((syntax.needs_marker() && !syntax.marker_) ||
      (format == CallFormat::kTagged && !syntax.closer_)) {
    return Error(Reason::kModelCorrupt,
                 "the model's tokenizer lacks the markers of its tool calls; get the model again");
  }
  return syntax;
}

Start CallSyntax::Classify(std::string_view text) const {
  Start best = Start::kText;
  for (const auto& head : kHeads) {
    std::string_view rest = text;
    Start so_far = Start::kCall;
    for (size_t i = 0; i < head.size() && so_far == Start::kCall; ++i) so_far = Take(head[i], rest);
    if (so_far != Start::kCall) {
      best = std::max(best, so_far);
      continue;
    }
    for (const Tool& tool : tools_) {
      std::string_view name = rest;
      best = std::max(best, Take('"' + tool.name + '"', name));
    }
  }
  return best;
}

absl::StatusOr<Matcher> CallSyntax::CompileOtherText() const {
  std::string names;
  for (const Tool& tool : tools_) names += (names.empty() ? "" : " | ") + NameLiteral(tool);
  return tokenizer_->grammars().Compile(
      GrammarCompiler::Kind::kLark,
      fmt::format("start: TEXT?\nTEXT: /(?s:.+)/ & ~(HEAD ({}) /(?s:.*)/)\n{}", names,
                  HeadTerminals()));
}

std::string CallSyntax::CallsGrammar(bool single, const std::vector<std::string>& schemas) const {
  const std::string marker = marker_ ? fmt::format("<[{}]>", *marker_) : "";
  std::string lark;
  std::string_view key = R"(", \"arguments\": ")";
  switch (format_) {
    case CallFormat::kTagged:
      lark = fmt::format(R"(start: call {}
call: {} "\n{{\"name\": " tool "}}\n" <[{}]>
)",
                         single ? "" : R"(("\n" call)*)", marker, *closer_);
      break;
    case CallFormat::kListed:
      lark = fmt::format(R"(start: {} / ?\[/ call {} "]"
call: "{{\"name\": " tool /(, "id": "[a-zA-Z0-9]{{9}}")?\}}/
)",
                         marker, single ? "" : R"((", " call)*)");
      break;
    case CallFormat::kBare:
      lark = fmt::format("start: {} HEAD tool /[ \\n]?\\}}/\n{}", marker_ ? marker + "?" : "",
                         HeadTerminals());
      key = R"(/,[ \n]{0,8}"parameters": ?/)";
      break;
  }
  lark += "tool: ";
  for (size_t i = 0; i < tools_.size(); ++i) {
    lark +=
        fmt::format("{}{} {} arguments_{}", i == 0 ? "" : " | ", NameLiteral(tools_[i]), key, i);
  }
  for (size_t i = 0; i < tools_.size(); ++i) {
    lark += fmt::format("\narguments_{}: %json {}", i, schemas[i]);
  }
  return lark;
}

absl::StatusOr<Matcher> CallSyntax::CompileCalls(bool single,
                                                 std::vector<std::string>& warnings) const {
  const GrammarCompiler& compiler = tokenizer_->grammars();
  std::vector<std::string> schemas;
  for (const Tool& tool : tools_) {
    if (auto schema = ArgumentsSchema(tool.parameters_json); schema.ok()) {
      schemas.push_back(*std::move(schema));
    }
  }
  if (schemas.size() == tools_.size()) {
    auto whole = compiler.Compile(GrammarCompiler::Kind::kLark, CallsGrammar(single, schemas));
    if (whole.ok()) return whole;
  }

  schemas.clear();
  for (const Tool& tool : tools_) {
    LoosenedSchema loosened = LoosenArgumentsSchema(compiler, tool.parameters_json);
    schemas.push_back(std::move(loosened.schema));
    if (loosened.cause.empty()) continue;
    const std::string cause = fmt::format(
        "the schema of the tool '{}' cannot be wholly enforced: {}", tool.name, loosened.cause);
    if (tool.strict) {
      return Error(Reason::kInvalidConstraint, "{}; change or remove that, or leave out strict",
                   cause);
    }
    warnings.push_back(cause + "; check its arguments in the app");
  }
  auto rest = compiler.Compile(GrammarCompiler::Kind::kLark, CallsGrammar(single, schemas));
  if (rest.ok()) return rest;
  return Error(Reason::kInvalidConstraint,
               "the tools' schemas cannot be enforced together: {}; offer fewer or simpler tools",
               MessageOf(rest.status()));
}

}  // namespace anelmd
