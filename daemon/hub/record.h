#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "daemon/base/status.h"
#include "daemon/hub/model_options.h"

// The JSON that the daemon stores about models. Private to this folder.
namespace anelmd {

// Copying one recurses, so what was parsed is only ever referred to.
using Record = nlohmann::json;

// An object whose "format" is `format`. Otherwise STORE_CORRUPT, with a message such as "is
// damaged" that continues the name of whatever held the text.
absl::StatusOr<Record> ParseRecord(std::string_view text, int format);

// Reads an object's members. One that is absent gives a default; one of the wrong kind, a fault.
class RecordReader {
 public:
  explicit RecordReader(const Record& object) : object_(object), ok_(object.is_object()) {}

  std::string Text(const char* key);
  bool Flag(const char* key);
  std::optional<int64_t> Count(const char* key, int64_t most);
  ModelOptions Options();

  [[nodiscard]] bool ok() const { return ok_; }

 private:
  const Record* Find(const char* key, Record::value_t kind);

  const Record& object_;
  bool ok_;
};

// Adds the members that RecordReader::Options() reads.
void AddOptions(const ModelOptions& options, Record& object);

// Nothing if there is no such file. Errors name the file, and end with `remedy`.
absl::StatusOr<std::optional<Record>> ReadRecordFile(const std::filesystem::path& path, int format,
                                                     std::string_view remedy);

// Atomic. Makes the folders that it lies in, for the daemon's user alone.
absl::Status WriteRecordFile(const std::filesystem::path& path, const Record& record);

}  // namespace anelmd
