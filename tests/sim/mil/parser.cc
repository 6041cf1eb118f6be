#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <set>
#include <utility>

#include "tests/sim/mil/program.h"

namespace sim {
namespace {

// Keeps every product of lengths and widths inside 64 bits.
constexpr int64_t kMaxElements = int64_t{1} << 48;

enum class Dialect { kEngine, kCoreMl };

class Parser {
 public:
  Parser(const std::filesystem::path& path, std::string text, Dialect dialect)
      : text_(std::move(text)), core_ml_(dialect == Dialect::kCoreMl) {
    program_.path = path;
    Advance(0);
  }

  std::vector<Program> Run() && {
    ParseHeader();
    Expect("{");
    std::vector<Program> functions;
    do functions.push_back(ParseFunction());
    while (core_ml_ && Peek() == "func");
    Expect("}");
    if (position_ != text_.size()) Fail(here_, "text follows the end of the program");
    return functions;
  }

 private:
  Program ParseFunction() {
    Expect("func");
    if (!core_ml_ && Peek() != "main") Unexpected("'main'");
    program_.name = ParseName();
    Expect("<");
    if (!core_ml_ || !Accept("ios17")) Expect("ios18");
    ExpectEach({">", "("});
    ParseList(")", [&] { program_.inputs.push_back(Define(ParseInput())); });
    if (core_ml_ && Accept("[")) ParseFunctionAttributes();
    Expect("{");
    while (!Accept("}")) ParseStatement();
    ExpectEach({"->", "("});
    ParseList(")", [&] { program_.outputs.push_back(ParseVariable()); });
    Expect(";");
    variables_.clear();
    op_names_.clear();
    return std::exchange(program_, Program{.path = program_.path});
  }

  // Keeps the enumerated shapes, and skips all else.
  void ParseFunctionAttributes() {
    for (int depth = 1; depth > 0;) {
      if (Peek().empty()) Unexpected("']'");
      if (At(position_) != '"') {
        const std::string token = Take();
        depth += (token == "[") - (token == "]");
      } else if (ParseString() == "EnumeratedShapes") {
        ExpectEach({",", "{"});
        ParseList("}", [&] { ParseEnumeratedShape(); });
      }
    }
  }

  // {"hash", {{"input", [1, 8]}, ...}}
  void ParseEnumeratedShape() {
    Expect("{");
    ParseString();
    ExpectEach({",", "{"});
    ParseList("}", [&] {
      Expect("{");
      Shape& shape = program_.enumerated_shapes[ParseString()].emplace_back();
      ExpectEach({",", "["});
      ParseList("]", [&] { shape.push_back(ParseInteger(1, kMaxElements, "a length")); });
      Expect("}");
    });
    Expect("}");
  }

  [[noreturn]] void Fail(Location where, const std::string& message, int rule = 13) const {
    throw program_.Error(rule, where, message);
  }

  // Skips `count` characters and the white space after them.
  void Advance(size_t count) {
    const size_t end = position_ + count;
    for (; position_ < end || std::isspace(At(position_)); ++position_) {
      here_ = At(position_) == '\n' ? Location{here_.line + 1, 1}
                                    : Location{here_.line, here_.column + 1};
    }
  }

  [[nodiscard]] unsigned char At(size_t i) const { return i < text_.size() ? text_[i] : 0; }

  // The next word, number or sign.
  [[nodiscard]] std::string_view Peek() const {
    const std::string_view rest = std::string_view(text_).substr(position_);
    if (rest.starts_with("->")) return rest.substr(0, 2);
    const bool number = std::isdigit(At(position_)) || At(position_) == '-';
    const std::string_view extra = number ? "+-." : "_";
    size_t end = position_;
    while (std::isalnum(At(end)) || extra.find(static_cast<char>(At(end))) != extra.npos) ++end;
    return rest.substr(0, std::max<size_t>(end - position_, 1));
  }

  [[noreturn]] void Unexpected(const std::string& wanted, int rule = 13) const {
    const std::string found = Peek().empty() ? "the end" : "'" + std::string(Peek()) + "'";
    Fail(here_, "expected " + wanted + " but found " + found, rule);
  }

  std::string Take() {
    std::string token(Peek());
    Advance(token.size());
    return token;
  }

  bool Accept(std::string_view token) {
    if (Peek() != token) return false;
    Advance(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Unexpected("'" + std::string(token) + "'");
  }

  void ExpectEach(std::initializer_list<std::string_view> tokens) {
    for (std::string_view token : tokens) Expect(token);
  }

  template <typename ParseItem>
  void ParseList(std::string_view closer, ParseItem parse_item) {
    if (Accept(closer)) return;
    do parse_item();
    while (Accept(","));
    Expect(closer);
  }

  std::string ParseName() {
    if (!std::isalpha(At(position_)) && At(position_) != '_') Unexpected("a name");
    return Take();
  }

  std::string ParseString() {
    if (At(position_) != '"') Unexpected("a string");
    const size_t end = text_.find_first_of("\"\n", position_ + 1);
    if (At(end) != '"') Fail(here_, "the string is not closed");
    std::string text = text_.substr(position_ + 1, end - position_ - 1);
    Advance(text.size() + 2);
    return text;
  }

  int64_t ParseInteger(int64_t low, int64_t high, const std::string& wanted, int rule = 13) {
    const std::string_view token = Peek();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), value);
    if (error != std::errc() || end != token.data() + token.size() || value < low || value > high) {
      Unexpected(wanted, rule);
    }
    Advance(token.size());
    return value;
  }

  double ParseNumber(const std::string& element) {
    if (element == "bool") {
      if (Peek() != "true" && Peek() != "false") Unexpected("true or false");
      return Take() == "true";
    }
    if (element.find("int") != std::string::npos) {
      const int64_t span = int64_t{1} << std::min(FindElementType(element)->bits, 53);
      const int64_t low = element[0] == 'u' ? 0 : -span / 2;
      return static_cast<double>(ParseInteger(low, low + span - 1, "a value of type " + element));
    }
    const std::string token(Peek());
    char* end = nullptr;
    const double value = std::strtod(token.c_str(), &end);
    const bool in_range = std::isfinite(value) && (element != "fp16" || std::abs(value) < 65520);
    if (end == token.c_str() || *end != 0 || !(in_range || (core_ml_ && std::isinf(value)))) {
      Unexpected("a finite value of type " + element);
    }
    Advance(token.size());
    return value;
  }

  void ParseHeader() {
    ExpectEach({"program", "(", "1.3", ")", "[", "buildInfo", "=", "dict", "<", "string", ",",
                "string", ">", "(", "{"});
    const Location where = here_;
    std::set<std::string> keys;
    ParseList("}", [&] {
      Expect("{");
      keys.insert(ParseString());
      Expect(",");
      ParseString();
      Expect("}");
    });
    for (const std::string key : {"coremlc-component-MIL", "coremlc-version"}) {
      if (!keys.contains(key)) Fail(where, "buildInfo lacks " + key);
    }
    ExpectEach({")", "]"});
  }

  Type ParseType() {
    Type type;
    const bool tensor = Accept("tensor");
    if (tensor) Expect("<");
    if (!FindElementType(Peek())) Unexpected("a type");
    type.element = Take();
    if (!tensor) return type;
    ExpectEach({",", "["});
    ParseList("]", [&] {
      const int64_t room = kMaxElements / std::abs(ElementCount(type.shape));
      type.shape.push_back(core_ml_ && Accept("?")
                               ? kFlexible
                               : ParseInteger(1, room, "a static, positive length", 15));
    });
    Expect(">");
    return type;
  }

  Value ParseDeclaration() {
    Value value{.type = ParseType()};
    value.where = here_;
    value.name = ParseName();
    return value;
  }

  Value ParseInput() {
    if (!core_ml_ || !Accept("state")) return ParseDeclaration();
    Expect("<");
    Value value{.type = ParseType()};
    Expect(">");
    value.type.state = true;
    value.where = here_;
    value.name = ParseName();
    return value;
  }

  int Define(Value value) {
    const int id = static_cast<int>(program_.values.size());
    if (!value.name.empty() && !variables_.emplace(value.name, id).second) {
      Fail(value.where, "'" + value.name + "' is assigned twice");
    }
    program_.values.push_back(std::move(value));
    return id;
  }

  int ParseVariable() {
    const Location where = here_;
    const std::string name = ParseName();
    const auto found = variables_.find(name);
    if (found == variables_.end()) Fail(where, "'" + name + "' is used before it is defined");
    return found->second;
  }

  BlobReference ParseBlobReference() {
    ExpectEach({"(", "path", "=", "string", "("});
    const Location where = here_;
    const std::string path = ParseString();
    const std::string prefix = "@model_path/";
    if (!path.starts_with(prefix) || path.find("..") != path.npos || path[prefix.size()] == '/') {
      Fail(where, "a weight file must lie below " + prefix, 17);
    }
    ExpectEach({")", ",", "offset", "=", "uint64", "("});
    const uint64_t offset = ParseInteger(0, kMaxElements, "an offset");
    ExpectEach({")", ")"});
    return {path.substr(prefix.size()), offset};
  }

  void ParseElements(const Type& type, size_t axis, std::vector<double>& numbers) {
    if (axis < std::min<size_t>(type.shape.size(), 8) && Accept("[")) {
      ParseList("]", [&] { ParseElements(type, axis + 1, numbers); });
    } else {
      numbers.push_back(ParseNumber(type.element));
    }
  }

  int ParseLiteral() {
    Value value{.where = here_};
    value.type = ParseType();
    for (const int64_t length : value.type.shape) {
      if (length == kFlexible) Fail(value.where, "a constant needs a static shape", 15);
    }
    Literal literal;
    Expect("(");
    if (value.type.element == "string") {
      literal.text = ParseString();
    } else if (Accept("BLOBFILE")) {
      literal.blob = ParseBlobReference();
    } else {
      ParseElements(value.type, 0, literal.numbers);
      if (std::ssize(literal.numbers) != ElementCount(value.type.shape)) {
        Fail(value.where, std::to_string(literal.numbers.size()) + " values do not fill " +
                              value.type.ToString());
      }
    }
    Expect(")");
    value.literal = std::move(literal);
    return Define(std::move(value));
  }

  int ParseOperand() {
    const bool literal = Peek() == "tensor" || FindElementType(Peek());
    const int id = literal ? ParseLiteral() : ParseVariable();
    program_.values[id].readers.push_back(static_cast<int>(program_.ops.size()));
    return id;
  }

  std::string ParseParameterName(const Op& op) {
    const Location where = here_;
    std::string name = ParseName();
    if (op.Has(name)) Fail(where, "'" + name + "' is given twice");
    Expect("=");
    return name;
  }

  void ParseArgument(Op& op) {
    const std::string name = ParseParameterName(op);
    std::vector<int>& ids = op.arguments[name];
    const bool tuple = core_ml_ ? Peek() == "(" : name == "values";
    if (tuple) Expect("(");
    do ids.push_back(ParseOperand());
    while (tuple && Accept(","));
    if (tuple) Expect(")");
  }

  void RequireUniqueName(const Op& op) {
    if (!op.attributes.contains("name")) Fail(op.where, op.kind + " has no name attribute");
    const std::string name = program_.String(op, "name");
    if (!op_names_.insert(name).second) Fail(op.where, "two ops have the name '" + name + "'");
  }

  void ParseStatement() {
    std::vector<Value> results;
    if (!core_ml_ || Peek() != "write_state") {
      do results.push_back(ParseDeclaration());
      while (Accept(","));
      Expect("=");
    }
    Op op{.where = here_};
    op.kind = ParseName();
    Expect("(");
    ParseList(")", [&] { ParseArgument(op); });
    if (!core_ml_ || Peek() == "[") {
      Expect("[");
      ParseList("]", [&] {
        const std::string name = ParseParameterName(op);
        op.attributes[name] = ParseLiteral();
      });
    }
    Expect(";");
    if (!core_ml_) RequireUniqueName(op);
    for (Value& result : results) {
      result.producer = static_cast<int>(program_.ops.size());
      if (op.kind == "const" && op.Has("val") && program_.Get(op, "val").type == result.type) {
        result.literal = program_.Get(op, "val").literal;
      }
      op.results.push_back(Define(std::move(result)));
    }
    program_.ops.push_back(std::move(op));
  }

  std::string text_;
  bool core_ml_;
  size_t position_ = 0;
  Location here_;
  Program program_;
  std::map<std::string, int> variables_;
  std::set<std::string> op_names_;
};

std::vector<Program> ParseFile(const std::filesystem::path& path, Dialect dialect) {
  std::error_code error;
  const auto file = std::filesystem::is_directory(path, error) ? path / "model.mil" : path;
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw MilError(13, file.string() + ": cannot be read");
  return Parser(file, {std::istreambuf_iterator<char>(stream), {}}, dialect).Run();
}

}  // namespace

Program Parse(const std::filesystem::path& path) {
  return std::move(ParseFile(path, Dialect::kEngine).front());
}

std::vector<Program> ParseFunctions(const std::filesystem::path& path) {
  return ParseFile(path, Dialect::kCoreMl);
}

}  // namespace sim
