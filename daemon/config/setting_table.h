#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/config/settings.h"
#include "daemon/platform/environment.h"

// The one list of settings, from which the flags, variables, keys, help and errors all come.
namespace anelmd {

// A value as some source gave it.
struct GivenValue {
  std::string text;
  std::string source;            // "--threads", "ANELM_THREADS" or "FILE:LINE: threads"
  std::filesystem::path folder;  // of the file that it came from, if it did
  std::optional<std::vector<std::string>> items;  // in place of `text`, for a list in a file
};

// What one sort of setting accepts, and where it goes.
struct SettingValue {
  std::string placeholder;  // for help: "PATH", "auto|cpu"
  std::string allowed;      // completes "expected ..."
  // False if the value is not allowed.
  std::function<bool(const GivenValue&, const Environment&, Settings&)> store;
  bool secret = false;  // never shown in an error
  // Set only for a list, for which `store` adds one item.
  std::function<void(Settings&)> clear;
  char separator = ',';  // of the items in a variable
};

struct Setting {
  std::string key;  // in the file: "threads", "hub.endpoint"
  std::string help;
  SettingValue value;
  std::vector<std::string> hub_variables;  // Hugging Face's names, the strongest first

  // "--kv-budget" for "kv_budget". Empty for a key in a table.
  [[nodiscard]] std::string Flag() const;

  // The strongest first: Hugging Face's names if it has any, else ANELM_ and the key.
  [[nodiscard]] std::vector<std::string> Variables() const;

  absl::Status Apply(const GivenValue& given, const Environment& environment,
                     Settings& settings) const;
};

// The values of one source must be applied in this order, since a later one may refine an earlier.
std::span<const Setting> AllSettings();

// The keys of the table [apps."`app`"], which have no flags or variables.
std::vector<Setting> AppSettings(const std::string& app);

// Gives a default to each setting whose default depends on the machine, if it has no value yet.
absl::Status FillDefaults(const Environment& environment, Settings& settings);

// An absolute path, with "~" expanded. Nothing if the text is empty or needs a shell to expand it.
std::optional<std::filesystem::path> ResolvePath(const GivenValue& given,
                                                 const Environment& environment);

// The candidate that `name` is most likely a slip for, if any is close.
std::optional<std::string> NearestName(std::string_view name,
                                       std::span<const std::string> candidates);

}  // namespace anelmd
