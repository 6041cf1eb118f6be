#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "daemon/base/status.h"

namespace anelmd {

// A copy of environment variables, and the default paths that follow from them.
class Environment {
 public:
  using Variables = std::map<std::string, std::string, std::less<>>;

  static Environment OfThisProcess();

  Environment() = default;
  explicit Environment(Variables variables) : variables_(std::move(variables)) {}

  // An empty variable counts as unset.
  [[nodiscard]] std::optional<std::string> Get(std::string_view name) const;

  // HOME, else the account's own folder. This and the paths below fail if it has none.
  [[nodiscard]] absl::StatusOr<std::filesystem::path> Home() const;

  // The folder that an XDG variable names, else `below_home`. A relative one is ignored, as the
  // XDG specification asks.
  [[nodiscard]] absl::StatusOr<std::filesystem::path> XdgFolder(std::string_view variable,
                                                                std::string_view below_home) const;

  // The SDKs look for the socket in the same place.
  [[nodiscard]] absl::StatusOr<std::filesystem::path> DefaultSocket() const;
  [[nodiscard]] absl::StatusOr<std::filesystem::path> DefaultStateDir() const;
  [[nodiscard]] absl::StatusOr<std::filesystem::path> DefaultConfigFile() const;

 private:
  Variables variables_;
};

}  // namespace anelmd
