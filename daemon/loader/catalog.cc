#include "daemon/loader/catalog.h"

#include <algorithm>

#include "daemon/hub/cache.h"
#include "daemon/hub/identity.h"
#include "daemon/loader/access.h"
#include "daemon/loader/bundle_support.h"
#include "daemon/model/weights.h"
#include "daemon/platform/heap.h"

namespace anelmd {
namespace {

constexpr std::chrono::seconds kMaxLinger(60);

void SetOptions(const ModelOptions& options, ModelSummary& model) {
  model.options = model.Adjusted(options);
  // A bundle can be held in only one way, whatever was asked.
  if (model.bundle) {
    model.options.backend = BackendChoice::kCoreMl;
    model.options.weights = WeightsChoice::kAuto;
  }
  model.spec.context_length = options.context_tokens > 0
                                  ? std::min(options.context_tokens, model.own_context)
                                  : model.own_context;
}

ModelSummary Summarize(const ModelLocation& location, const ModelDescription& description) {
  return {.location = location,
          .identity = IdentityOf(location),
          .spec = description.spec,
          .defaults = description.defaults,
          .has_chat_template = !description.tokenizer.chat_templates.empty(),
          .is_gguf = SizeOfFile(location.folder).has_value(),
          .own_context = description.spec.context_length,
          .capabilities = CapabilitiesOf(description.tokenizer),
          .embedding = description.embedding,
          .bundle = description.bundle};
}

absl::StatusOr<ModelSummary> Inspect(const ModelLocation& location, const ModelOptions& options) {
  ASSIGN_OR_RETURN(const ModelDescription description, ReadModelDescription(location.folder));
  RETURN_IF_ERROR(description.bundle ? MemoryOfBundle(location.folder, *description.bundle).status()
                                     : OpenWeights(location.folder, description.spec).status());
  ModelSummary summary = Summarize(location, description);
  SetOptions(options, summary);
  return summary;
}

// A tokenizer is tens of megabytes of small blocks, which the heap would keep.
std::shared_ptr<const Tokenizer> ReturningItsMemory(std::shared_ptr<const Tokenizer> tokenizer) {
  ReturnFreedMemory();  // parsing it took more than it keeps
  const Tokenizer* pointer = tokenizer.get();
  return {pointer, [owner = std::move(tokenizer)](const Tokenizer*) mutable {
            owner = nullptr;
            ReturnFreedMemory();
          }};
}

// Adds what a bundle's tokenizer knows, and its files do not say.
void CompleteBundle(const Tokenizer& tokenizer, ModelSummary& model) {
  model.spec.vocab_size = std::max(model.spec.vocab_size, tokenizer.size());
  for (const char* end :
       {"<|endoftext|>", "<|im_end|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>"}) {
    if (const auto id = tokenizer.Find(end)) model.defaults.end_tokens.push_back(*id);
  }
}

// With no pin yet, but for a folder's fingerprint.
absl::StatusOr<std::shared_ptr<const Model>> Build(const ModelLocation& location) {
  ASSIGN_OR_RETURN(const ModelDescription description, ReadModelDescription(location.folder));
  const TokenizerData& data = description.tokenizer;
  auto created = Tokenizer::Create(data, description.spec.architecture);
  if (!created.ok()) return WithContext(created.status(), location.name);
  const std::shared_ptr<const Tokenizer> tokenizer = ReturningItsMemory(*std::move(created));

  ModelSummary summary = Summarize(location, description);
  if (summary.bundle) CompleteBundle(*tokenizer, summary);
  if (const auto eos = data.special_tokens.find("eos_token"); eos != data.special_tokens.end()) {
    if (const auto id = tokenizer->Find(eos->second)) summary.defaults.end_tokens.push_back(*id);
  }
  Model model{std::move(summary), tokenizer, ChatFormat(data, tokenizer)};
  if (location.revision.empty()) {
    ASSIGN_OR_RETURN(model.origin.fingerprint, FingerprintOf(location.folder));
  }
  return std::make_shared<const Model>(std::move(model));
}

absl::Status CheckFolderIsUnchanged(const Pin& pin) {
  ASSIGN_OR_RETURN(const std::string fingerprint, FingerprintOf(pin.name));
  if (fingerprint == pin.fingerprint) return absl::OkStatus();
  return Error(Reason::kModelNotFound,
               "the files in {} have changed or gone since this conversation began; put them back, "
               "or fork the session with a model to go on",
               pin.name);
}

}  // namespace

Catalog::Catalog(const Settings& settings)
    : settings_(settings),
      hub_(settings.hub, {}, WhyNoBundles(settings, Environment::OfThisProcess())),
      names_(settings, hub_),
      open_(std::min(settings.models.keep_alive, kMaxLinger)) {}

bool Catalog::IsSponsored(const Target& target) {
  if (target.is_folder()) return false;
  const std::shared_ptr<const Aliases> aliases = names_.aliases().Last();
  return std::ranges::any_of(*aliases, [&](const auto& alias) {
    return alias.second.model == target.model || alias.second.options.draft_model == target.model;
  });
}

absl::Status Catalog::CheckMayFetch(const Caller& caller, const Pin& pin) const {
  if (caller.no_downloads && !pin.name.starts_with('/')) {
    return Error(Reason::kPermissionDenied,
                 "{} is not on this machine, and this call may download nothing; run `anelmctl "
                 "pull {}` first",
                 pin.name, pin.name);
  }
  if (caller.admin || pin.sponsored || pin.name.starts_with('/')) return absl::OkStatus();
  return CheckMayDownload(settings_.access, caller, pin.name);
}

absl::StatusOr<ModelLocation> Catalog::Download(const Caller& caller, std::string_view name,
                                                bool sponsored, ModelParts parts,
                                                const ProgressCallback& progress,
                                                const Cancellation& cancellation) const {
  if (caller.admin || sponsored) return hub_.Pull(name, parts, progress, cancellation);
  Turnstile* turnstile = nullptr;
  {
    const absl::MutexLock lock(&turns_mutex_);
    turnstile = &download_turns_[caller.uid];
  }
  ASSIGN_OR_RETURN(const Turnstile::Turn turn, turnstile->Enter(cancellation));
  const DownloadQuota quota(settings_.state_dir / "downloads", caller.uid,
                            settings_.access.download_bytes_per_user);
  return hub_.Pull(name, parts, progress, cancellation, &quota);
}

absl::StatusOr<std::shared_ptr<const Model>> Catalog::Open(const Caller& caller,
                                                           std::string_view name,
                                                           const ProgressCallback& progress,
                                                           const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const Target target, names_.Resolve(caller, name));
  Pin pin{.name = target.model, .options = target.options, .sponsored = IsSponsored(target)};
  // A revision with its weights beats a newer one that has only begun to arrive.
  absl::StatusOr<ModelLocation> location = hub_.Find(target.model, ModelParts::kEverything);
  if (!location.ok() && !target.is_folder()) {
    // Whoever holds a Model may have its weights fetched, so that right is settled here.
    RETURN_IF_ERROR(CheckMayFetch(caller, pin));
    location = hub_.Find(target.model, ModelParts::kDescription);
    if (!location.ok()) {
      location = Download(caller, target.model, pin.sponsored, ModelParts::kDescription, progress,
                          cancellation);
    }
  }
  RETURN_IF_ERROR(location.status());
  pin.name = location->name;
  pin.revision = location->revision;
  return OpenAt(*location, std::move(pin));
}

absl::StatusOr<std::shared_ptr<const Model>> Catalog::OpenPinned(const Caller& caller,
                                                                 std::string_view pin,
                                                                 const ProgressCallback& progress,
                                                                 const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const Pin wanted, ParsePin(pin));
  if (const auto model =
          open_.Find([&](const Model& other) { return other.origin.HasSameFiles(wanted); })) {
    return Adapt(model, wanted);
  }
  if (wanted.revision.empty()) RETURN_IF_ERROR(CheckFolderIsUnchanged(wanted));
  absl::StatusOr<ModelLocation> location = hub_.Find(wanted.ExactName(), ModelParts::kDescription);
  if (!location.ok()) {
    location = Download(caller, wanted.ExactName(), wanted.sponsored, ModelParts::kDescription,
                        progress, cancellation);
  }
  RETURN_IF_ERROR(location.status());
  return OpenAt(*location, wanted);
}

absl::StatusOr<std::shared_ptr<const Model>> Catalog::OpenAt(const ModelLocation& location,
                                                             Pin pin) {
  const std::string identity = IdentityOf(location);
  const auto has_these_files = [&](const Model& other) { return other.identity == identity; };
  const auto adapt = [&](const std::shared_ptr<const Model>& model) {
    pin.fingerprint = model->origin.fingerprint;
    return Adapt(model, pin);
  };
  if (const auto model = open_.Find(has_these_files)) return adapt(model);
  const absl::MutexLock building(&build_mutex_);
  if (const auto model = open_.Find(has_these_files)) return adapt(model);
  ASSIGN_OR_RETURN(const auto model, Build(location));
  return adapt(model);
}

// The same files and tokenizer under the pin's name and settings.
std::shared_ptr<const Model> Catalog::Adapt(const std::shared_ptr<const Model>& model,
                                            const Pin& pin) {
  std::shared_ptr<const Model> adapted = open_.Find(
      [&](const Model& other) { return other.identity == model->identity && other.origin == pin; });
  if (adapted == nullptr) {
    auto copy = std::make_shared<Model>(*model);
    copy->location.name = pin.name;
    copy->origin = pin;
    copy->pin = FormatPin(pin);
    SetOptions(pin.options, *copy);
    adapted = std::move(copy);
  }
  open_.Keep(adapted);
  return adapted;
}

absl::Status Catalog::FetchWeights(const Caller& caller, const Model& model,
                                   const ProgressCallback& progress,
                                   const Cancellation& cancellation) const {
  if (model.location.revision.empty()) {
    if (IdentityOf(model.location) == model.identity) return absl::OkStatus();
    return CheckFolderIsUnchanged(model.origin);
  }
  const std::string name = model.origin.ExactName();
  if (hub_.Find(name, ModelParts::kEverything).ok()) return absl::OkStatus();
  return Download(caller, name, model.origin.sponsored, ModelParts::kEverything, progress,
                  cancellation)
      .status();
}

absl::StatusOr<ModelSummary> Catalog::Pull(const Caller& caller, std::string_view name,
                                           const ProgressCallback& progress,
                                           const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const Target target, names_.Resolve(caller, name));
  // An alias lets anyone fetch its model, but not replace the revision that everyone is using.
  const bool missing = !hub_.Find(target.model, ModelParts::kEverything).ok();
  const Pin pin{.name = target.model, .sponsored = missing && IsSponsored(target)};
  RETURN_IF_ERROR(CheckMayFetch(caller, pin));
  ASSIGN_OR_RETURN(
      const ModelLocation location,
      Download(caller, pin.name, pin.sponsored, ModelParts::kEverything, progress, cancellation));
  return Inspect(location, target.options);
}

absl::StatusOr<ModelSummary> Catalog::Find(const Caller& caller, std::string_view name) {
  ASSIGN_OR_RETURN(const Target target, names_.Resolve(caller, name));
  ASSIGN_OR_RETURN(const ModelLocation location, hub_.Find(target.model, ModelParts::kEverything));
  return Inspect(location, target.options);
}

std::vector<ModelSummary> Catalog::List() const {
  std::vector<ModelSummary> models;
  for (const ModelLocation& location : hub_.List()) {
    if (auto summary = Inspect(location, {}); summary.ok()) models.push_back(*std::move(summary));
  }
  return models;
}

std::string Catalog::CurrentIdentity(std::string_view model) const {
  const auto location = hub_.Find(model, ModelParts::kEverything);
  return location.ok() ? IdentityOf(*location) : "";
}

}  // namespace anelmd
