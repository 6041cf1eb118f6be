#include "daemon/text/schema.h"

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>

#include "daemon/text/ordered_json.h"

namespace anelmd {
namespace {

using Json = OrderedJson;

constexpr const char* kIndented = R"( |\n( {0,24}|\t{1,6}))";
constexpr const char* kOneLine = " ";

// Formats that say how to show or use a string, and allow any.
constexpr std::string_view kOpenFormats[] = {"binary", "directory-path", "file-path", "password",
                                             "path"};

// Visits every schema object in `schema`, and nothing that is only data, such as a default.
void ForEachSchema(Json& schema, const std::function<void(Json&)>& visit) {
  if (schema.is_array()) {
    for (Json& element : schema) ForEachSchema(element, visit);
  }
  if (!schema.is_object()) return;
  visit(schema);
  for (const char* key : {"additionalItems", "additionalProperties", "allOf", "anyOf", "items",
                          "oneOf", "prefixItems"}) {
    if (schema.contains(key)) ForEachSchema(schema[key], visit);
  }
  for (const char* key : {"$defs", "definitions", "patternProperties", "properties"}) {
    if (!schema.contains(key) || !schema[key].is_object()) continue;
    for (Json& member : schema[key]) ForEachSchema(member, visit);
  }
}

bool Is(const Json& node, const char* key, const Json& value) {
  return node.contains(key) && node[key] == value;
}

// What pydantic and zod write that forbids nothing, but that llguidance would refuse.
void DropIdleKeywords(Json& node) {
  node.erase("deprecated");
  node.erase("contentSchema");
  if (Is(node, "uniqueItems", false)) node.erase("uniqueItems");
  if (Is(node, "propertyNames", {{"type", "string"}})) node.erase("propertyNames");
  for (const std::string_view format : kOpenFormats) {
    if (Is(node, "format", format)) node.erase("format");
  }
  // A tag makes the options exclusive.
  if (node.contains("discriminator") && node.contains("oneOf") && !node.contains("anyOf")) {
    Json options = std::move(node["oneOf"]);
    node.erase("oneOf");
    node["anyOf"] = std::move(options);
  }
}

// llguidance's own formats allow the year 0, any 29 February and any 60th second. Apps' date
// parsers do not.
void KeepToTheCalendar(Json& node) {
  constexpr std::string_view kYear = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])";
  constexpr std::string_view kOrdinaryDay = "((0[13-9]|1[0-2])-[0-9]{2}|02-([01][0-9]|2[0-8]))";
  constexpr std::string_view kFourth = "(0[48]|[2468][048]|[13579][26])";
  constexpr std::string_view kTime = R"([0-9:]{6}[0-5][0-9](\.[0-9]{1,9})?(Z|[+-][0-9:]{5}))";
  static const std::string date =
      fmt::format("({0}-{1}|([0-9]{{2}}{2}|{2}00)-02-29)", kYear, kOrdinaryDay, kFourth);
  if (node.contains("pattern")) return;
  if (Is(node, "format", "date")) node["pattern"] = fmt::format("^{}$", date);
  if (Is(node, "format", "time")) node["pattern"] = fmt::format("^{}$", kTime);
  if (Is(node, "format", "date-time")) node["pattern"] = fmt::format("^{}T{}$", date, kTime);
}

// Whether one object may get its properties from several schemas, none of which lists them all.
bool Combines(const Json& node) {
  const int sources =
      static_cast<int>(node.contains("properties") || node.contains("required") ||
                       node.contains("minProperties")) +
      static_cast<int>(node.count("anyOf") + node.count("oneOf") + node.count("$ref")) +
      static_cast<int>(node.contains("allOf") ? node["allOf"].size() : 0);
  return sources > 1;
}

void Close(Json& node) {
  if (!node.contains("properties") || node.contains("additionalProperties") ||
      node.contains("minProperties")) {
    return;
  }
  const auto listed = [&](const Json& name) {
    return name.is_string() && node["properties"].contains(name.get<std::string>());
  };
  if (node.contains("required") && !std::ranges::all_of(node["required"], listed)) return;
  node["additionalProperties"] = false;
}

absl::StatusOr<Json> Prepare(std::string_view text, const char* white_space) {
  if (text.size() > kMaxGrammarBytes) {
    return Error(Reason::kInvalidConstraint, "it has {} bytes; give at most {}", text.size(),
                 kMaxGrammarBytes);
  }
  ASSIGN_OR_RETURN(Json schema, ParseOrderedJson(text, Reason::kInvalidConstraint));
  if (schema == true) schema = Json::object();
  if (!schema.is_object()) {
    return Error(Reason::kInvalidConstraint,
                 R"(it is no JSON object; give one such as {{"type": "string"}})");
  }
  bool combines = false;
  ForEachSchema(schema, [&](Json& node) {
    DropIdleKeywords(node);
    KeepToTheCalendar(node);
    combines = combines || Combines(node);
  });
  if (!combines) ForEachSchema(schema, Close);
  schema["x-guidance"] = {{"whitespace_pattern", white_space}};
  return schema;
}

absl::StatusOr<Json> PrepareArguments(std::string_view parameters) {
  ASSIGN_OR_RETURN(Json schema,
                   Prepare(parameters.empty() ? R"({"properties": {}})" : parameters, kOneLine));
  if (schema.contains("type") && schema["type"] != "object") {
    return Error(Reason::kInvalidConstraint, R"(its "type" is not "object"; make it so)");
  }
  schema["type"] = "object";
  return schema;
}

absl::StatusOr<Matcher> Compile(const GrammarCompiler& compiler, const Json& schema) {
  return compiler.Compile(GrammarCompiler::Kind::kJsonSchema, schema.dump());
}

// Says why `schema` did not compile, and takes out the patterns that were at fault, which
// llguidance reports with no word of the keyword.
std::string Diagnose(const GrammarCompiler& compiler, Json& schema, const absl::Status& failure) {
  std::optional<std::string> cause;
  ForEachSchema(schema, [&](Json& node) {
    if (!node.contains("pattern")) return;
    const auto alone = Compile(compiler, {{"type", "string"}, {"pattern", node["pattern"]}});
    if (alone.ok()) return;
    node.erase("pattern");
    if (!cause) cause = fmt::format("\"pattern\": {}", MessageOf(alone.status()));
  });
  if (cause) return *cause;
  const std::string_view words = MessageOf(failure);
  // Its remedy is an option that callers do not have.
  if (words.starts_with("oneOf"))
    return R"("oneOf" has options that may overlap, which "anyOf" allows)";
  return std::string(words);
}

}  // namespace

absl::StatusOr<Matcher> CompileSchema(const GrammarCompiler& compiler, std::string_view schema) {
  absl::StatusOr<Json> prepared = Prepare(schema, kIndented);
  if (!prepared.ok()) return WithContext(prepared.status(), "the schema");
  absl::StatusOr<Matcher> matcher = Compile(compiler, *prepared);
  if (matcher.ok()) return matcher;
  return Error(Reason::kInvalidConstraint,
               "the schema cannot be enforced: {}; change or remove that, and check it in the app",
               Diagnose(compiler, *prepared, matcher.status()));
}

absl::StatusOr<std::string> ArgumentsSchema(std::string_view parameters) {
  ASSIGN_OR_RETURN(const Json schema, PrepareArguments(parameters));
  return schema.dump();
}

LoosenedSchema LoosenArgumentsSchema(const GrammarCompiler& compiler, std::string_view parameters) {
  const std::string any_object = *ArgumentsSchema("{}");
  absl::StatusOr<Json> schema = PrepareArguments(parameters);
  if (!schema.ok()) {
    const std::string_view words = MessageOf(schema.status());
    return {any_object, std::string(words.substr(0, words.find(';')))};
  }
  const absl::Status whole = Compile(compiler, *schema).status();
  if (whole.ok()) return {schema->dump(), ""};
  const std::string cause = Diagnose(compiler, *schema, whole);
  (*schema)["x-guidance"]["lenient"] = true;
  return {Compile(compiler, *schema).ok() ? schema->dump() : any_object, cause};
}

}  // namespace anelmd
