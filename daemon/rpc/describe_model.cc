#include "daemon/rpc/describe_model.h"

#include <algorithm>
#include <string>
#include <vector>

#include "daemon/chat/greedy_only.h"
#include "daemon/chat/sampling.h"
#include "daemon/hub/model_files.h"
#include "daemon/rpc/convert.h"
#include "daemon/rpc/status_text.h"

namespace anelmd {
namespace {

void DescribeResidency(const LoadedModel& loaded, anelm::v1::Residency& out) {
  const Placement& placement = loaded.placement;
  const BackendInfo& backend = placement.backend->info();
  out.set_backend(backend.name);
  out.set_weights(backend.weights);
  out.set_memory_bytes(backend.weight_bytes);
  out.set_form(placement.form);
  out.set_fallback_reason(SendableStatusText(placement.fallback_reason));
  for (const auto& [format, bytes] : placement.bytes_by_format) {
    anelm::v1::FormatBytes& part = *out.add_formats();
    part.set_format(format);
    part.set_bytes(bytes);
  }
  out.set_context_tokens(backend.context);
  out.set_simulated(placement.simulated);
  out.set_fallback_memory_bytes(loaded.fallback_bytes);
  out.set_pinned(loaded.pinned);
  out.set_busy(loaded.busy);
  if (loaded.expires_in) {
    SetTime(std::chrono::system_clock::now().time_since_epoch() + *loaded.expires_in,
            *out.mutable_expire_time());
  }
}

void SetWarnings(const std::vector<std::string>& warnings, anelm::v1::Model& out) {
  out.clear_warnings();
  for (const std::string& warning : warnings) out.add_warnings(SendableStatusText(warning));
}

}  // namespace

std::vector<LoadedModel> ListLoaded(const Core& core, const Caller& caller) {
  std::vector<LoadedModel> models = core.loader.Loaded();
  std::erase_if(models, [&](const LoadedModel& loaded) {
    return !core.catalog.names().MayName(caller, loaded.model->name());
  });
  return models;
}

bool Serves(const Core& core, const LoadedModel& loaded, const ModelSummary& model) {
  const absl::StatusOr<Variant> variant = core.devices.VariantOf(model, model.options);
  return loaded.model->identity == model.identity && variant.ok() && *variant == loaded.variant;
}

void DescribeModel(const Core& core, const ModelSummary& model, anelm::v1::Model& out) {
  out.set_name(SendableText(model.location.name));
  out.set_revision(model.location.revision);
  out.set_path(SendableText(model.location.folder.native()));
  out.set_architecture(model.spec.architecture);
  if (model.embedding) out.set_embedding_dimensions(model.embedding->dimensions);
  out.set_parameters(CountParameters(model.spec));
  // A Hub model may have been opened before its weights came.
  out.set_disk_bytes(model.location.revision.empty() ? model.location.bytes
                                                     : BytesInUse(model.location.folder));
  out.set_context_tokens(core.devices.ContextFor(model.spec, model.options));
  out.set_chat(model.has_chat_template && !model.embedding);
  out.set_tools(model.capabilities.calls.has_value() && !IsGreedyOnly(model));
  out.set_reasoning(model.capabilities.reasoning);
  out.set_infill(model.capabilities.infill != nullptr);

  out.set_greedy_only(IsGreedyOnly(model));
  if (model.bundle) SetWarnings(DefectsOf(*model.bundle), out);

  const SamplingSettings defaults = DefaultSampling(model.defaults);
  anelm::v1::Sampling& sampling = *out.mutable_default_sampling();
  sampling.set_temperature(defaults.temperature);
  sampling.set_top_k(defaults.top_k);
  sampling.set_top_p(defaults.top_p);
  sampling.set_min_p(defaults.min_p);
  sampling.set_repetition_penalty(defaults.repetition_penalty);

  for (const LoadedModel& loaded : core.loader.Loaded()) {
    if (!Serves(core, loaded, model)) continue;
    const Placement& placement = loaded.placement;
    const int held =
        placement.may_fall_back ? placement.cpu_context : placement.backend->info().context;
    out.set_context_tokens(std::min(held, model.spec.context_length));
    DescribeResidency(loaded, *out.mutable_residency());
    SetWarnings(placement.backend->info().warnings, out);
  }
}

}  // namespace anelmd
