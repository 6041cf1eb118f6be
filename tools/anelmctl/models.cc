#include <fmt/core.h>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

std::string Capabilities(const anelm::ModelInfo& model) {
  if (model.embedding_dimensions > 0) return "embed";
  std::string names = model.chat ? "chat" : "raw";
  if (model.tools) names += ",tools";
  if (model.reasoning) names += ",think";
  if (model.infill) names += ",infill";
  return names;
}

std::string Details(const anelm::ModelInfo& model) {
  Rows rows = {{"name", model.name},
               {"revision", model.revision.empty() ? "-" : model.revision},
               {"path", model.path},
               {"architecture", model.architecture},
               {"parameters", FormatParameters(model.parameters)},
               {"size", FormatBytes(model.disk_bytes)},
               {"context", fmt::format("{} tokens", model.context_tokens)},
               {"can", Capabilities(model)}};
  const bool embeds = model.embedding_dimensions > 0;
  if (embeds) {
    rows.push_back({"dimensions", std::to_string(model.embedding_dimensions)});
  } else {
    rows.push_back({"chat template", model.chat ? "yes" : "no (use run --raw)"});
  }
  rows.push_back({"loaded", FormatResidency(model)});
  if (const auto& place = model.residency) {
    rows.push_back({"weights", FormatShares(*place)});
    if (place->context_tokens > 0 && place->context_tokens < model.context_tokens) {
      rows.push_back({"context on " + place->backend,
                      fmt::format("{} tokens, then the CPU takes over", place->context_tokens)});
    }
    if (!place->fallback_reason.empty()) rows.push_back({"stepped down", place->fallback_reason});
  }
  const auto add = [&](const char* name, const auto& value) {
    if (value && !embeds) rows.push_back({name, fmt::format("{}", *value)});
  };
  add("temperature", model.default_sampling.temperature);
  add("top-k", model.default_sampling.top_k);
  add("top-p", model.default_sampling.top_p);
  add("min-p", model.default_sampling.min_p);
  add("repetition penalty", model.default_sampling.repetition_penalty);
  if (model.greedy_only) rows.push_back({"greedy only", "yes: no sampling, constraints or scores"});
  for (const std::string& warning : model.warnings) rows.push_back({"warning", warning});
  return Table(rows);
}

std::string Listing(const std::vector<anelm::ModelInfo>& models) {
  Rows rows = {{"NAME", "FAMILY", "PARAMS", "SIZE", "CONTEXT", "CAN", "LOADED", "WEIGHTS"}};
  std::string notes;
  for (const anelm::ModelInfo& model : models) {
    rows.push_back({model.name, model.architecture, FormatParameters(model.parameters),
                    FormatBytes(model.disk_bytes), std::to_string(model.context_tokens),
                    Capabilities(model), model.residency ? model.residency->backend : "no",
                    model.residency ? FormatShares(*model.residency) : "-"});
    if (model.residency && !model.residency->fallback_reason.empty()) {
      notes += OneLine(model.name + " stepped down: " + model.residency->fallback_reason) + '\n';
    }
  }
  return Table(rows) + notes;
}

}  // namespace

int Models(const Arguments& arguments, const anelm::Client& client, Console& console) {
  if (!arguments.model.empty()) {
    const anelm::ModelInfo model = client.GetModel(arguments.model);
    console.Print(console.json() ? ToJson(model).Dump() + '\n' : Details(model));
    return 0;
  }
  const std::vector<anelm::ModelInfo> models = client.ListModels();
  if (console.json()) {
    console.PrintLine(Json::Object({{"models", ToJson(models)}}).Dump());
  } else if (models.empty()) {
    console.Note("No models yet. Try: anelmctl pull HuggingFaceTB/SmolLM2-135M-Instruct");
  } else {
    console.Print(Listing(models));
  }
  return 0;
}

}  // namespace anelmctl
