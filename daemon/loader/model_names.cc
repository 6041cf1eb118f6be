#include "daemon/loader/model_names.h"

#include <spdlog/spdlog.h>

#include "daemon/hub/names.h"
#include "daemon/loader/access.h"

namespace anelmd {

ModelNames::ModelNames(const Settings& settings, const Hub& hub)
    : access_(settings.access), hub_(hub), aliases_(settings.state_dir / "aliases.json") {
  if (const auto read = aliases_.Read(); !read.ok()) spdlog::error("{}", MessageOf(read.status()));
}

absl::StatusOr<Target> ModelNames::Resolve(const Caller& caller, std::string_view name) {
  const std::string_view word = WithoutOuterSpace(name);
  if (word.empty() || IsAliasName(word)) {
    ASSIGN_OR_RETURN(const auto aliases, aliases_.Read());
    if (const auto found = aliases->find(word.empty() ? kDefaultAlias : word);
        found != aliases->end()) {
      return Target{found->second.model, found->second.options, /*is_alias=*/true};
    }
    if (word.empty()) {
      return Error(Reason::kInvalidRequest,
                   "no model was named, and there is no alias '{0}'; name one, or make that alias "
                   "with `anelmctl alias {0} MODEL`",
                   kDefaultAlias);
    }
    if (!hub_.Find(word, ModelParts::kDescription).ok()) {
      return Error(Reason::kModelNotFound,
                   "there is no alias '{0}' ({1}); check the spelling, or give a Hub repo id as "
                   "owner/name ({0}@main if it has no owner), or the absolute path of a folder",
                   word, DescribeAliases(*aliases));
    }
  }

  ASSIGN_OR_RETURN(const ModelName parsed, ParseModelName(name));
  if (const auto* repo = std::get_if<RepoName>(&parsed)) return Target{repo->ToString()};
  std::filesystem::path folder = std::get<std::filesystem::path>(parsed);
  if (!caller.admin) {
    ASSIGN_OR_RETURN(folder, AdmitFolder(access_, folder));
  }
  const auto found = hub_.Find(folder.native(), ModelParts::kDescription);
  return Target{found.ok() ? found->name : folder.string()};
}

bool ModelNames::MayName(const Caller& caller, const std::string& model) const {
  return caller.admin || !model.starts_with('/') || AdmitFolder(access_, model).ok();
}

std::string ModelNames::Shown(const Caller& caller, const std::string& model,
                              const std::string& as_named) const {
  if (MayName(caller, model)) return model;
  return as_named.empty() ? std::string(kDefaultAlias) : as_named;
}

}  // namespace anelmd
