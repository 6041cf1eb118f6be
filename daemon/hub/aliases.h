#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "daemon/base/status.h"
#include "daemon/hub/model_options.h"

namespace anelmd {

// What a request that names no model gets.
inline constexpr std::string_view kDefaultAlias = "default";

struct Alias {
  std::string name;
  std::string model;  // as ModelLocation::name has it; never another alias
  ModelOptions options;
  bool pinned = false;

  friend bool operator==(const Alias&, const Alias&) = default;
};

using Aliases = std::map<std::string, Alias, std::less<>>;

// Up to 64 letters, digits and any of "._-:", other than "." and "..".
bool IsAliasName(std::string_view name);

// For messages: "the aliases are a, b" or "there are none".
std::string DescribeAliases(const Aliases& aliases);

// The aliases, in one JSON file. Every call reads it, so a repair needs no restart. While it is
// damaged or newer, calls fail with STORE_CORRUPT and leave it alone. Thread-safe.
class AliasStore {
 public:
  explicit AliasStore(std::filesystem::path file) : file_(std::move(file)) {}

  absl::StatusOr<std::shared_ptr<const Aliases>> Read();

  // As they were last read or written. Never waits for the disk.
  [[nodiscard]] std::shared_ptr<const Aliases> Last() const;

  absl::Status Set(const Alias& alias);

  // MODEL_NOT_FOUND if there is none.
  absl::Status Delete(std::string_view name);

 private:
  [[nodiscard]] absl::StatusOr<Aliases> Load() const;
  absl::Status Save(Aliases aliases);
  std::shared_ptr<const Aliases> Remember(Aliases aliases);

  const std::filesystem::path file_;
  std::mutex file_mutex_;
  mutable std::mutex last_mutex_;
  std::shared_ptr<const Aliases> last_ = std::make_shared<const Aliases>();
};

}  // namespace anelmd
