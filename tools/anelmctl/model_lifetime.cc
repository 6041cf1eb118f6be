// The commands that bring a model to the disk or into memory, and take it away again.

#include <fmt/core.h>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/default_model.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

int64_t DeleteWithConsent(const Arguments& arguments, const anelm::Client& client,
                          Console& console) {
  try {
    return client.DeleteModel(arguments.model, {.force = arguments.force});
  } catch (const anelm::Error& error) {
    if (error.reason() != anelm::Reason::kModelNotOurs) throw;
    const std::string cause = fmt::format(
        "another Hugging Face tool downloaded {}, and may still need it", OneLine(arguments.model));
    if (!CanAsk(console)) {
      throw anelm::Error(error.code(), error.reason(), cause + "; --force removes it all the same");
    }
    console.Note("anelmctl: " + cause + '.');
    if (!Confirm(console, "Remove it?")) {
      throw anelm::Error(error.code(), error.reason(), "nothing was removed");
    }
  }
  return client.DeleteModel(arguments.model, {.force = true});
}

}  // namespace

int Pull(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const anelm::ModelInfo model = client.PullModel(arguments.model, console.WithProgress());
  console.PrintLine(console.json() ? ToJson(model).Dump()
                                   : fmt::format("{} is ready ({} parameters, {})", model.name,
                                                 FormatParameters(model.parameters),
                                                 FormatBytes(model.disk_bytes)));
  return 0;
}

int RemoveModel(const Arguments& arguments, const anelm::Client& client, Console& console) {
  // An empty name would mean the default model, and is more likely an unset variable.
  if (arguments.model.empty()) throw UsageError("the model's name is empty; nothing was removed");
  const int64_t freed = DeleteWithConsent(arguments, client, console);
  console.PrintLine(
      console.json()
          ? Json::Object({{"model", arguments.model}, {"freed_bytes", freed}}).Dump()
          : fmt::format("{} is removed ({} freed)", OneLine(arguments.model), FormatBytes(freed)));
  return 0;
}

int Load(const Arguments& arguments, const anelm::Client& client, Console& console) {
  RequireModel(client, arguments.model, "anelmctl load MODEL");
  const anelm::ModelInfo model =
      client.LoadModel(arguments.model, arguments.load, console.WithProgress());
  if (model.residency && !model.residency->fallback_reason.empty()) {
    console.Note(FormatFallback(model.residency->backend, model.residency->fallback_reason));
  }
  if (console.json()) {
    console.PrintLine(ToJson(model).Dump());
  } else if (model.residency) {
    console.PrintLine(
        fmt::format("{} is loaded ({})", OneLine(model.name), FormatResidency(model)));
  } else {
    console.PrintLine(OneLine(model.name) + " was loaded, and has been unloaded again");
  }
  return 0;
}

int Unload(const Arguments& arguments, const anelm::Client& client, Console& console) {
  if (arguments.words.empty() && !arguments.all) {
    throw UsageError("name a model, or give --all; `anelmctl status` shows those in memory");
  }
  std::vector<std::string> unloaded;
  const auto record = [&](const std::vector<std::string>& names, const std::string& if_none) {
    unloaded.insert(unloaded.end(), names.begin(), names.end());
    if (console.json()) return;
    if (names.empty()) console.Note(if_none);
    for (const std::string& name : names) console.PrintLine(OneLine(name) + " is unloaded");
  };
  if (arguments.all) record(client.UnloadAllModels(), "No model was loaded.");
  for (const std::string& model : arguments.words) {
    record(client.UnloadModel(model), OneLine(model) + " was not loaded.");
  }
  if (console.json()) console.PrintLine(Json::Object({{"unloaded", unloaded}}).Dump());
  return 0;
}

}  // namespace anelmctl
