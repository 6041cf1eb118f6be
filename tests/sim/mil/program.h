// A parsed MIL program.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/sim/mil/mil.h"

namespace sim {

struct Location {
  int line = 1;
  int column = 1;
};

struct ElementType {
  std::string_view name;
  int bits;
  uint32_t blob_code;  // 0 for a type that no blob holds.
};

// Null for an unknown name.
const ElementType* FindElementType(std::string_view name);

// A length that is known only at run time. Only Core ML's programs have these, and states.
inline constexpr int64_t kFlexible = -1;

struct Type {
  std::string element;
  Shape shape;  // Empty for a scalar.
  bool state = false;

  bool operator==(const Type&) const = default;
  [[nodiscard]] int64_t rank() const { return std::ssize(shape); }
  [[nodiscard]] int64_t bytes() const;
  [[nodiscard]] std::string ToString() const;
};

struct BlobReference {
  std::string file;  // Relative to the program's folder.
  uint64_t offset = 0;
};

struct Literal {
  std::vector<double> numbers;
  std::string text;
  std::optional<BlobReference> blob;
};

// An input, a result, or a literal written in place, which has no name.
struct Value {
  std::string name;
  Type type;
  Location where;
  std::optional<Literal> literal;  // Also set on the result of `const`.
  int producer = -1;               // Index of an op.
  std::vector<int> readers;        // Indices of ops, once for each use.
};

// Refers to values by their index.
struct Op {
  std::string kind;
  Location where;
  std::map<std::string, std::vector<int>, std::less<>> arguments;
  std::map<std::string, int, std::less<>> attributes;
  std::vector<int> results;

  [[nodiscard]] bool is_constant() const {
    return kind == "const" || kind.starts_with("constexpr_");
  }
  [[nodiscard]] bool Has(std::string_view parameter) const;
  // The value given as this argument or attribute, which must be present.
  [[nodiscard]] int Id(std::string_view parameter) const;
};

// One function.
struct Program {
  std::filesystem::path path;
  std::string name;
  std::vector<Value> values;
  std::vector<Op> ops;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::map<std::string, std::vector<Shape>> enumerated_shapes;  // By the name of a flexible input.

  [[nodiscard]] const Value& Get(const Op& op, std::string_view parameter) const {
    return values[op.Id(parameter)];
  }
  // The kind of op that gives `value`; empty for an input or a literal in place.
  [[nodiscard]] std::string_view Source(const Value& value) const;

  // These read a parameter that must be a constant in the text, and throw if it is not.
  [[nodiscard]] int64_t Int(const Op& op, std::string_view parameter) const;
  [[nodiscard]] Shape Ints(const Op& op, std::string_view parameter) const;
  [[nodiscard]] bool Bool(const Op& op, std::string_view parameter) const;
  [[nodiscard]] float Float(const Op& op, std::string_view parameter) const;
  [[nodiscard]] std::string String(const Op& op, std::string_view parameter) const;

  [[nodiscard]] MilError Error(int rule, Location where, const std::string& message) const;
};

// Reads a .mil file, or model.mil in a folder, and enforces rule 13. Throws MilError.
Program Parse(const std::filesystem::path& path);

// The same for the wider language that Apple's compiler writes for Core ML: any number of
// functions, states, flexible lengths, infinities, and ops without a name or a result.
std::vector<Program> ParseFunctions(const std::filesystem::path& path);

}  // namespace sim
