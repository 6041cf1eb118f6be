#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "anelm/error.h"
#include "tools/common/json.h"

namespace anelm_tools {

// A fault at one place in a JSON document.
class FieldError : public anelm::Error {
 public:
  FieldError(std::string path, const std::string& message)
      : Error(anelm::Code::kInvalidArgument, anelm::Reason::kInvalidRequest, message),
        path_(std::move(path)) {}

  // Such as "messages[2].role".
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// A value, with the way to it for error messages. The document must outlive it. A null counts as
// absent, and a value of the wrong kind throws FieldError.
struct Field {
  const Json& value;
  std::string path;

  Field operator[](std::string_view key) const;

  [[nodiscard]] bool absent() const { return value.is(Json::Kind::kNull); }

  // Throws "PATH must be WANTED, not VALUE".
  [[noreturn]] void Refuse(std::string_view wanted) const;
  void RequireObject() const;

  [[nodiscard]] std::string String() const;
  [[nodiscard]] std::string StringOrEmpty() const { return absent() ? "" : String(); }
  [[nodiscard]] std::string ObjectText() const;

  // These give nothing for an absent value.
  [[nodiscard]] std::optional<bool> Bool() const;
  [[nodiscard]] std::optional<double> Number() const;
  // Takes any spelling of a whole number, such as 1e3. The bounds are within 2^53 of zero.
  [[nodiscard]] std::optional<int64_t> Whole(int64_t least, int64_t most) const;
  [[nodiscard]] std::vector<Field> Items() const;
};

// The start of a long text, cut between characters and followed by "...".
std::string Abridged(std::string_view text);

}  // namespace anelm_tools
