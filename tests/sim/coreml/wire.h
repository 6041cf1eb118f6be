// Reads Protobuf messages by field number, since Core ML's schema is not part of this project.
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace sim::coreml {

// The bytes must outlive it. An absent field reads as empty, or 0. Throws std::runtime_error if the
// bytes are not a message.
class Message {
 public:
  Message() = default;
  explicit Message(std::string_view bytes) {
    while (!bytes.empty()) {
      const uint64_t tag = TakeVarint(bytes);
      const std::string_view rest = bytes;
      const uint64_t kind = tag & 7;
      if (kind == 0) {
        TakeVarint(bytes);
        fields_[tag >> 3].push_back(rest.substr(0, rest.size() - bytes.size()));
        continue;
      }
      const uint64_t size = kind == 1 ? 8 : kind == 5 ? 4 : kind == 2 ? TakeVarint(bytes) : ~0ULL;
      if (size > bytes.size()) Damaged();
      fields_[tag >> 3].push_back(bytes.substr(0, size));
      bytes.remove_prefix(size);
    }
  }

  [[nodiscard]] bool Has(uint64_t field) const { return fields_.contains(field); }

  [[nodiscard]] std::vector<std::string_view> All(uint64_t field) const {
    return Has(field) ? fields_.at(field) : std::vector<std::string_view>();
  }

  [[nodiscard]] std::string_view Bytes(uint64_t field) const {
    return Has(field) ? fields_.at(field).back() : std::string_view();
  }

  [[nodiscard]] std::string Text(uint64_t field) const { return std::string(Bytes(field)); }
  [[nodiscard]] Message operator[](uint64_t field) const { return Message(Bytes(field)); }

  [[nodiscard]] std::vector<Message> List(uint64_t field) const {
    const std::vector<std::string_view> all = All(field);
    return {all.begin(), all.end()};
  }

  [[nodiscard]] std::map<std::string, Message> Map(uint64_t field) const {
    std::map<std::string, Message> entries;
    for (const Message& entry : List(field)) entries[entry.Text(1)] = entry[2];
    return entries;
  }

  // Packed or not.
  [[nodiscard]] std::vector<int64_t> Integers(uint64_t field) const {
    std::vector<int64_t> integers;
    for (std::string_view bytes : All(field)) {
      while (!bytes.empty()) integers.push_back(static_cast<int64_t>(TakeVarint(bytes)));
    }
    return integers;
  }

  [[nodiscard]] int64_t Integer(uint64_t field) const {
    const std::vector<int64_t> integers = Integers(field);
    return integers.empty() ? 0 : integers.back();
  }

 private:
  [[noreturn]] static void Damaged() { throw std::runtime_error("the specification is damaged"); }

  static uint64_t TakeVarint(std::string_view& bytes) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes.front());
      bytes.remove_prefix(1);
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return value;
    }
    Damaged();
  }

  std::map<uint64_t, std::vector<std::string_view>> fields_;
};

}  // namespace sim::coreml
