#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "anelm/client.h"

// Replies as values of your own types. A typed value is a bool, a number, a std::string, a
// std::vector or std::optional of typed values, or a default-constructible struct that names its
// members, in the order that the model is to write them:
//
//   struct City {
//     std::string name;
//     int population = 0;
//     void Describe(anelm::Fields& fields) {
//       fields.Add("name", name);
//       fields.Add("population", population, "In thousands");
//     }
//   };
//
// A type that holds itself is kInvalidConstraint; write a JsonSchema for it.
namespace anelm {

// What Describe() is given. The SDK calls that both to write the schema and to read a value.
class Fields {
 public:
  // The model sees a description only among a tool's parameters. An empty std::optional is null.
  template <typename T>
  void Add(std::string_view name, T& member, std::string_view description = {}) {
    Field(name, description, [&] { Bind(member); });
  }

  // For a member, such as an enum, that is one of some named values.
  template <typename T>
  void AddChoice(std::string_view name, T& member,
                 const std::vector<std::pair<std::string_view, std::type_identity_t<T>>>& choices,
                 std::string_view description = {}) {
    std::vector<std::string_view> names;
    names.reserve(choices.size());
    for (const auto& choice : choices) names.push_back(choice.first);
    Field(name, description, [&] { member = choices[Choice(names)].second; });
  }

 protected:
  using Action = std::function<void()>;
  ~Fields() = default;

 private:
  template <typename T>
  friend JsonSchema SchemaOf();
  template <typename T>
  friend T ParseAs(std::string_view json);

  static JsonSchema Write(const std::function<void(Fields&)>& bind);
  static void Read(std::string_view json, const std::function<void(Fields&)>& bind);

  // Each stands for the value in hand.
  virtual bool Bool() = 0;
  virtual int64_t Integer(int64_t least, int64_t most) = 0;
  virtual double Number() = 0;
  virtual std::string Text() = 0;
  virtual size_t Choice(const std::vector<std::string_view>& names) = 0;
  virtual void Optional(const Action& bind) = 0;
  virtual void List(const Action& bind_item) = 0;
  virtual void Object(const Action& describe) = 0;
  virtual void Field(std::string_view name, std::string_view description, const Action& bind) = 0;

  template <typename T>
  void Bind(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = Bool();
    } else if constexpr (std::is_integral_v<T>) {
      using Limits = std::conditional_t<(std::numeric_limits<T>::digits > 63),
                                        std::numeric_limits<int64_t>, std::numeric_limits<T>>;
      value = static_cast<T>(Integer(std::numeric_limits<T>::min(), Limits::max()));
    } else if constexpr (std::is_floating_point_v<T>) {
      value = static_cast<T>(Number());
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = Text();
    } else {
      static_assert(
          requires { value.Describe(*this); },
          "give this type `void Describe(anelm::Fields&)`, or use AddChoice() for an enum");
      Object([&] { value.Describe(*this); });
    }
  }

  template <typename T>
  void Bind(std::optional<T>& value) {
    value.reset();
    Optional([&] { Bind(value.emplace()); });
  }

  template <typename T>
  void Bind(std::vector<T>& values) {
    values.clear();
    List([&] {
      T item{};
      Bind(item);
      values.push_back(std::move(item));
    });
  }
};

// For GenerateOptions::constraint, or a tool's parameters.
template <typename T>
JsonSchema SchemaOf() {
  T scratch{};
  return Fields::Write([&](Fields& fields) { fields.Bind(scratch); });
}

// kInvalidOutput, naming the member, unless `json` is a T. Members that T lacks are ignored.
template <typename T>
T ParseAs(std::string_view json) {
  T value{};
  Fields::Read(json, [&](Fields& fields) { fields.Bind(value); });
  return value;
}

// The reply's text, with its start; kIncompleteOutput unless the model itself ended it.
std::string WholeText(const GenerateResult& result);

// `options` with the schema of T, unless they have a constraint of their own.
template <typename T>
GenerateOptions HeldTo(GenerateOptions options = {}) {
  if (std::holds_alternative<std::monostate>(options.constraint))
    options.constraint = SchemaOf<T>();
  return options;
}

// Asks for a T, and waits for it. The model does not see the schema, so say in `input` what you
// want. To stream too, ask with HeldTo<T>(), and then ParseAs<T>(WholeText(reply.Wait())).
template <typename T>
T Extract(const Client& client, std::string_view model, const Input& input,
          const GenerateOptions& options = {}, const CallOptions& call = {}) {
  return ParseAs<T>(WholeText(client.Generate(model, input, HeldTo<T>(options), call).Wait()));
}

// The same as a turn, which stays in the session even if it is kIncompleteOutput.
template <typename T>
T Extract(const Session& session, const Input& input, const GenerateOptions& options = {},
          const CallOptions& call = {}) {
  return ParseAs<T>(WholeText(session.Send(input, HeldTo<T>(options), call).Wait()));
}

}  // namespace anelm
