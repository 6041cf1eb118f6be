#include "tools/gateway/models.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <system_error>
#include <utility>

#include "tools/common/gateway_settings.h"
#include "tools/gateway/log.h"

namespace anelm_gateway {
namespace {

constexpr std::string_view kDefault = "default";

// These calls only read a few files, and nothing watches for a hang-up meanwhile.
anelm::CallOptions Briefly() { return {.timeout = std::chrono::seconds(30)}; }

bool IsAlias(const App& app, std::string_view name) {
  return std::ranges::count(app.client.ListAliases(Briefly()), name, &anelm::Alias::name) > 0;
}

// Whether the daemon refuses the name as it is spelled, as it does a hidden folder's.
bool IsMalformed(const App& app, const std::string& name) {
  try {
    static_cast<void>(app.client.GetModel(name, Briefly()));
    return false;
  } catch (const anelm::Error& error) {
    return error.reason() == anelm::Reason::kInvalidRequest;
  }
}

}  // namespace

std::string ChooseModel(const App& app, const std::string& asked) {
  const bool unnamed = asked.empty() || asked == kDefault;
  if (unnamed && app.key.model.empty()) {
    if (IsAlias(app, kDefault)) return std::string(kDefault);
    throw ApiError(400, "model_required",
                   "the request names no model, and there is no default; name one that GET "
                   "/v1/models lists, or run `anelmctl alias default MODEL`",
                   "model");
  }
  const std::string& name = unnamed ? app.key.model : asked;
  if (!anelm_tools::IsModelName(name)) throw ModelNotFound(name);
  // The SDK takes a name for a path if it is one in the working folder. And only an alias or a repo
  // id is sent on, so that the answer does not tell what lies there.
  std::error_code error;
  const auto slashes = std::ranges::count(name.substr(0, name.find_first_of("@:")), '/');
  const bool may_be_path = slashes > 1 || std::filesystem::exists(name, error);
  if (may_be_path && !IsAlias(app, name)) throw ModelNotFound(name);
  return name;
}

anelm::ModelInfo DescribeModel(const App& app, const std::string& name) {
  anelm::ModelInfo model = app.client.GetModel(name, Briefly());
  model.name = name;
  return model;
}

std::vector<anelm::ModelInfo> ListModels(const App& app) {
  std::vector<anelm::ModelInfo> models;
  for (const anelm::Alias& alias : app.client.ListAliases(Briefly())) {
    try {
      models.push_back(DescribeModel(app, alias.name));
    } catch (const anelm::Error& error) {
      if (error.code() == anelm::Code::kUnavailable) throw;
      LogDetail(fmt::format("the alias {} is not listed: {}", alias.name, error.what()));
    }
  }
  for (anelm::ModelInfo& model : app.client.ListModels(Briefly())) {
    if (anelm_tools::IsModelName(model.name)) models.push_back(std::move(model));
  }
  // Clients take the first for their default.
  const auto first = std::ranges::find_if(models, [&](const anelm::ModelInfo& model) {
    return model.name == (app.key.model.empty() ? kDefault : app.key.model);
  });
  if (first != models.end()) std::rotate(models.begin(), first, first + 1);
  return models;
}

ModelMask MaskFor(const App& app, const std::string& name) {
  ModelMask mask = {name};
  try {
    const anelm::ModelInfo model = app.client.GetModel(name, Briefly());
    mask.paths = {model.name, model.path};
  } catch (const anelm::Error& error) {
    // With no paths to replace, the mask cuts a message at its first.
    LogDetail(fmt::format("cannot describe {}: {}", name, error.what()));
  }
  return mask;
}

ApiError Explain(const anelm::Error& error, const App& app, const std::string& model) {
  if (error.reason() == anelm::Reason::kInvalidRequest && !model.empty() &&
      IsMalformed(app, model)) {
    return ModelNotFound(model);
  }
  const bool has_path = std::string_view(error.what()).find('/') != std::string_view::npos;
  const bool can_ask = !model.empty() && error.code() != anelm::Code::kUnavailable &&
                       error.code() != anelm::Code::kDeadlineExceeded;
  ApiError told = Translate(error, has_path && can_ask ? MaskFor(app, model) : ModelMask{model});
  // A template's refusal may quote the prompt.
  if (error.reason() == anelm::Reason::kTemplateRejected) return told;
  const std::string line =
      fmt::format("{}: {}: {}", app.key.name, error.reason_name(), error.what());
  // A caller's own mistakes must not fill the log.
  const bool refers_to_log = std::string_view(told.what()).find(kSeeLog) != std::string_view::npos;
  if (told.status() >= 500 || refers_to_log) {
    LogWarning(line);
  } else if (told.status() == 404) {
    LogDetail(line);
  }
  return told;
}

}  // namespace anelm_gateway
