#include "anelm/typed.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "client/cpp/text.h"

namespace anelm {
namespace {

// Ordered, since the model writes properties in the schema's order.
using Json = nlohmann::ordered_json;

// Of structs within structs. Only one that holds itself gets this far.
constexpr int kMaxDepth = 32;
// Validators hold bounds as doubles, which are exact up to here.
constexpr int64_t kLargestBound = int64_t{1} << 53;

Error BadType(const std::string& message) {
  return {Code::kInvalidArgument, Reason::kInvalidConstraint, message};
}

class SchemaWriter final : public Fields {
 public:
  [[nodiscard]] std::string Dump() const { return schema_.dump(); }

 private:
  bool Bool() override {
    schema_["type"] = "boolean";
    return false;
  }

  int64_t Integer(int64_t least, int64_t most) override {
    schema_["type"] = "integer";
    if (least >= -kLargestBound) schema_["minimum"] = least;
    if (most <= kLargestBound) schema_["maximum"] = most;
    return 0;
  }

  double Number() override {
    schema_["type"] = "number";
    return 0;
  }

  std::string Text() override {
    schema_["type"] = "string";
    return {};
  }

  size_t Choice(const std::vector<std::string_view>& names) override {
    if (names.empty()) throw BadType("AddChoice() has no choices; give it at least one");
    schema_["type"] = "string";
    for (const std::string_view name : names) {
      schema_["enum"].push_back(internal::Utf8(name, "a choice"));
    }
    return 0;
  }

  void Optional(const Action& bind) override {
    Json either = Json::array({Inner(bind), Json::object({{"type", "null"}})});
    schema_["anyOf"] = std::move(either);
  }

  void List(const Action& bind_item) override {
    Json items = Inner(bind_item);
    schema_["type"] = "array";
    schema_["items"] = std::move(items);
  }

  void Object(const Action& describe) override {
    if (++depth_ > kMaxDepth) {
      throw BadType("a typed value cannot hold its own type; write a JsonSchema with $ref for it");
    }
    schema_["type"] = "object";
    schema_["properties"] = Json::object();
    schema_["required"] = Json::array();
    schema_["additionalProperties"] = false;
    describe();
    --depth_;
  }

  void Field(std::string_view name, std::string_view description, const Action& bind) override {
    const std::string key = internal::Utf8(name, "a member's name");
    if (schema_["properties"].contains(key)) {
      throw BadType(fmt::format("Describe() adds '{}' twice; give each member its own name", key));
    }
    Json field = Inner(bind);
    if (!description.empty()) field["description"] = internal::Utf8(description, "a description");
    schema_["properties"][key] = std::move(field);
    schema_["required"].push_back(key);
  }

  Json Inner(const Action& bind) {
    Json outer = std::exchange(schema_, Json::object());
    bind();
    return std::exchange(schema_, std::move(outer));
  }

  Json schema_ = Json::object();  // of the value in hand
  int depth_ = 0;
};

class ValueReader final : public Fields {
 public:
  explicit ValueReader(const nlohmann::json& root) : value_(&root) {}

 private:
  bool Bool() override { return Expect(value_->is_boolean(), "true or false").get<bool>(); }

  int64_t Integer(int64_t least, int64_t most) override {
    // To JSON Schema, 3.0 is an integer.
    const double real = value_->is_number() ? value_->get<double>() : NAN;
    const bool whole = value_->is_number_unsigned()
                           ? std::cmp_less_equal(value_->get<uint64_t>(), most)
                           : value_->is_number_integer() ||
                                 (std::abs(real) <= kLargestBound && real == std::trunc(real));
    const int64_t number = whole ? value_->get<int64_t>() : 0;
    Expect(whole && number >= least && number <= most,
           fmt::format("an integer from {} to {}", least, most));
    return number;
  }

  double Number() override { return Expect(value_->is_number(), "a number").get<double>(); }

  std::string Text() override { return Expect(value_->is_string(), "a string").get<std::string>(); }

  size_t Choice(const std::vector<std::string_view>& names) override {
    const auto found = std::find(names.begin(), names.end(), Text());
    Expect(found != names.end(), "one of its choices");
    return found - names.begin();
  }

  void Optional(const Action& bind) override {
    if (!value_->is_null()) bind();
  }

  void List(const Action& bind_item) override {
    const nlohmann::json& items = Expect(value_->is_array(), "an array");
    for (size_t i = 0; i < items.size(); ++i) Enter(items[i], fmt::format("[{}]", i), bind_item);
  }

  void Object(const Action& describe) override {
    Expect(value_->is_object(), "an object");
    if (++depth_ > kMaxDepth) Expect(false, fmt::format("within {} levels", kMaxDepth));
    describe();
    --depth_;
  }

  void Field(std::string_view name, std::string_view /*description*/, const Action& bind) override {
    const nlohmann::json absent;
    const auto found = value_->find(std::string(name));
    Enter(found == value_->end() ? absent : *found, fmt::format(".{}", name), bind);
  }

  void Enter(const nlohmann::json& inner, const std::string& step, const Action& bind) {
    const nlohmann::json* outer = std::exchange(value_, &inner);
    path_ += step;
    bind();
    path_.resize(path_.size() - step.size());
    value_ = outer;
  }

  const nlohmann::json& Expect(bool holds, std::string_view what) const {
    if (holds) return *value_;
    throw Error(Code::kInvalidArgument, Reason::kInvalidOutput,
                fmt::format("{} is not {}; ask again, or widen the type", path_, what));
  }

  const nlohmann::json* value_;
  std::string path_ = "$";
  int depth_ = 0;
};

}  // namespace

JsonSchema Fields::Write(const std::function<void(Fields&)>& bind) {
  SchemaWriter writer;
  bind(writer);
  return {writer.Dump()};
}

void Fields::Read(std::string_view json, const std::function<void(Fields&)>& bind) {
  const auto root = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (root.is_discarded()) {
    throw Error(Code::kInvalidArgument, Reason::kInvalidOutput,
                "the text is not JSON; ask for it with a schema as the constraint");
  }
  ValueReader reader(root);
  bind(reader);
}

std::string WholeText(const GenerateResult& result) {
  const char* cause = "it was interrupted; ask again";
  if (result.finish_reason == FinishReason::kStop) {
    if (result.stop.empty()) return result.reply_start + result.text;
    cause = "a stop string cut it; ask without one";
  } else if (result.finish_reason == FinishReason::kToolCalls) {
    cause = "the model called a tool; answer the call, or run the tool loop";
  } else if (result.finish_reason == FinishReason::kLength) {
    cause = result.context_full ? "the context is full; shorten the prompt"
                                : "it reached max_tokens; allow more";
  }
  throw Error(Code::kOutOfRange, Reason::kIncompleteOutput,
              fmt::format("the reply ended before its value was whole: {}", cause));
}

}  // namespace anelm
