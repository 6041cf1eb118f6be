#pragma once

#include <string>
#include <string_view>

#include "daemon/base/caller.h"
#include "daemon/config/settings.h"
#include "daemon/hub/aliases.h"
#include "daemon/hub/hub.h"

namespace anelmd {

// What a name stands for.
struct Target {
  std::string model;  // a repo id or a folder, spelt as ModelLocation::name would
  ModelOptions options;
  bool is_alias = false;

  [[nodiscard]] bool is_folder() const { return model.starts_with('/'); }
};

// Reads the names that callers give, and keeps the aliases. Never uses the network. Thread-safe.
// The hub must outlive it.
class ModelNames {
 public:
  ModelNames(const Settings& settings, const Hub& hub);

  // An empty name is the default alias. The model need not be on this machine, unless it is named
  // by one word: that is far likelier to be a mistyped alias than a repo id with no owner.
  // PERMISSION_DENIED for a folder that the caller may not name.
  absl::StatusOr<Target> Resolve(const Caller& caller, std::string_view name);

  // Whether `model`, spelt as in a Target, is one that the caller could name.
  [[nodiscard]] bool MayName(const Caller& caller, const std::string& model) const;

  // A path that the caller reached only through an alias goes by that.
  [[nodiscard]] std::string Shown(const Caller& caller, const std::string& model,
                                  const std::string& as_named) const;

  AliasStore& aliases() { return aliases_; }

 private:
  const AccessSettings access_;
  const Hub& hub_;
  AliasStore aliases_;
};

}  // namespace anelmd
