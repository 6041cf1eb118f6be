#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "daemon/config/setting_table.h"

// The sorts of value from which the setting table is built.
namespace anelmd::value_kinds {

template <typename Value>
using Setter = std::function<void(Settings&, Value)>;
using Reset = std::function<void(Settings&)>;

// In lower case, without the spaces around it.
std::string Word(const std::string& text);

// Joins a parser of text, which returns an optional, to the place where its result goes.
template <typename Parse, typename Set>
SettingValue Parsed(std::string placeholder, std::string allowed, Parse parse, Set set) {
  return {std::move(placeholder), std::move(allowed),
          [parse = std::move(parse), set = std::move(set)](const GivenValue& given,
                                                           const Environment&, Settings& settings) {
            const auto value = parse(given.text);
            if (value) set(settings, *value);
            return value.has_value();
          }};
}

template <typename Value>
SettingValue Choice(const std::vector<std::string>& names, const std::vector<Value>& values,
                    Value Settings::* field) {
  const auto parse = [names, values](const std::string& text) -> std::optional<Value> {
    const auto found = std::ranges::find(names, Word(text));
    if (found == names.end()) return std::nullopt;
    return values[found - names.begin()];
  };
  return Parsed(absl::StrJoin(names, "|"), "one of " + absl::StrJoin(names, ", "), parse,
                [field](Settings& settings, const Value& value) { settings.*field = value; });
}

SettingValue Count(int most, Setter<int> set);
SettingValue Size(int64_t most, Setter<int64_t> set);
SettingValue Duration(Setter<std::chrono::seconds> set);
SettingValue Mode(Setter<int64_t> set);
SettingValue Path(std::string placeholder, Setter<const std::filesystem::path&> set);
SettingValue SocketPath();
SettingValue Url(Setter<const std::string&> set);
SettingValue Token(Setter<const std::string&> set);

// A user's name or id.
SettingValue User(Setter<uint32_t> set);

// Also accepts `word`, such as "auto".
SettingValue OrWord(const std::string& word, Reset set, SettingValue value);

// Also accepts a size or a time of nothing, with or without a unit.
SettingValue OrZero(Reset set, SettingValue value);

// Any number of values. They replace those of a weaker source, which `clear` removes.
SettingValue ListOf(char separator, Reset clear, SettingValue item);

}  // namespace anelmd::value_kinds
