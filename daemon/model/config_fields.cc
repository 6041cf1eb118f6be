#include "daemon/model/config_fields.h"

namespace anelmd {

absl::Status BadField(const Json& object, std::string_view key, std::string_view expected) {
  return Error(Reason::kModelCorrupt,
               "{} in config.json is {} but must be {}; correct it or download the file again", key,
               object[key].Excerpt(), expected);
}

absl::StatusOr<int> SizeField(const Json& object, std::string_view key, std::optional<int> fallback,
                              int limit) {
  if (fallback && !object[key].has_value()) return *fallback;
  const int64_t size = object[key].AsInteger().value_or(0);
  if (size < 1) return BadField(object, key, "a positive whole number");
  if (size > limit) {
    return Error(Reason::kModelUnsupported,
                 "{} in config.json is {}, over anelm's limit of {}; check the file, or pick a "
                 "smaller model",
                 key, size, limit);
  }
  return static_cast<int>(size);
}

absl::StatusOr<double> PositiveField(const Json& object, std::string_view key,
                                     std::optional<double> fallback) {
  if (fallback && !object[key].has_value()) return *fallback;
  const double number = object[key].AsNumber().value_or(0);
  if (number < 1e-30 || number > 1e30) {
    return BadField(object, key, "a positive number, from 1e-30 to 1e30");
  }
  return number;
}

absl::StatusOr<bool> FlagField(const Json& object, std::string_view key) {
  if (!object[key].has_value()) return false;
  if (const auto flag = object[key].AsBool()) return *flag;
  return BadField(object, key, "true or false");
}

}  // namespace anelmd
