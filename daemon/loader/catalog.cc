#include "daemon/loader/catalog.h"

#include <algorithm>
#include <set>

#include "daemon/model/weights.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

constexpr size_t kRecentModels = 3;

// A Hub snapshot never changes. A folder is known by its model files' sizes and times.
std::string IdentityOf(const ModelLocation& location) {
  std::string identity = location.folder.string();
  if (!location.revision.empty()) return identity;
  std::set<std::string> stamps;
  std::error_code error;
  for (fs::directory_iterator file(location.folder, error);
       !error && file != fs::directory_iterator(); file.increment(error)) {
    const fs::path extension = file->path().extension();
    if (extension != ".json" && extension != ".jinja" && extension != ".safetensors") continue;
    std::error_code ignored;
    stamps.insert(fmt::format(
        "\n{} {} {}", file->path().filename().string(), file->file_size(ignored),
        static_cast<int64_t>(file->last_write_time(ignored).time_since_epoch().count())));
  }
  for (const std::string& stamp : stamps) identity += stamp;
  return identity;
}

ModelSummary Summarize(const ModelLocation& location, const ModelDescription& description) {
  return {location, IdentityOf(location), description.spec, description.defaults,
          !description.tokenizer.chat_templates.empty()};
}

absl::StatusOr<ModelSummary> Inspect(const ModelLocation& location) {
  ASSIGN_OR_RETURN(const ModelDescription description, ReadModelDescription(location.folder));
  RETURN_IF_ERROR(OpenWeights(location.folder, description.spec).status());
  return Summarize(location, description);
}

absl::StatusOr<std::shared_ptr<const Model>> Build(const ModelLocation& location) {
  ASSIGN_OR_RETURN(const ModelDescription description, ReadModelDescription(location.folder));
  const TokenizerData& data = description.tokenizer;
  const auto tokenizer = Tokenizer::Create(data, description.spec.architecture);
  if (!tokenizer.ok()) return WithContext(tokenizer.status(), location.name);

  ModelSummary summary = Summarize(location, description);
  if (const auto eos = data.special_tokens.find("eos_token"); eos != data.special_tokens.end()) {
    if (const auto id = (*tokenizer)->Find(eos->second)) summary.defaults.end_tokens.push_back(*id);
  }
  return std::make_shared<const Model>(
      Model{std::move(summary), *tokenizer, ChatFormat(data, *tokenizer), location.name});
}

}  // namespace

absl::StatusOr<ModelLocation> Catalog::Locate(std::string_view name,
                                              const ProgressCallback& progress,
                                              const Cancellation& cancellation) const {
  // A revision with its weights beats a newer one that has only begun to arrive.
  for (const ModelParts parts : {ModelParts::kEverything, ModelParts::kDescription}) {
    auto location = hub_.Find(name, parts);
    if (location.ok()) return location;
  }
  return hub_.Pull(name, ModelParts::kDescription, progress, cancellation);
}

std::shared_ptr<const Model> Catalog::Recall(const std::string& key) {
  const absl::MutexLock lock(&mutex_);
  const auto found = in_use_.find(key);
  return found == in_use_.end() ? nullptr : found->second.lock();
}

absl::StatusOr<std::shared_ptr<const Model>> Catalog::Open(const Caller& /*caller*/,
                                                           std::string_view name,
                                                           const ProgressCallback& progress,
                                                           const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const ModelLocation location, Locate(name, progress, cancellation));
  const std::string key = location.name + '\n' + IdentityOf(location);
  if (auto model = Recall(key)) return model;

  const absl::MutexLock building(&build_mutex_);
  if (auto model = Recall(key)) return model;
  ASSIGN_OR_RETURN(auto model, Build(location));
  std::shared_ptr<const Model> oldest;  // freed outside the lock
  const absl::MutexLock lock(&mutex_);
  std::erase_if(in_use_, [](const auto& entry) { return entry.second.expired(); });
  in_use_[key] = model;
  recent_.push_back(model);
  if (recent_.size() > kRecentModels) {
    oldest = std::move(recent_.front());
    recent_.pop_front();
  }
  return model;
}

absl::StatusOr<std::shared_ptr<const Model>> Catalog::OpenPinned(const Caller& caller,
                                                                 std::string_view pin,
                                                                 const ProgressCallback& progress,
                                                                 const Cancellation& cancellation) {
  return Open(caller, pin, progress, cancellation);
}

absl::Status Catalog::FetchWeights(const Caller& /*caller*/, const Model& model,
                                   const ProgressCallback& progress,
                                   const Cancellation& cancellation) const {
  if (model.location.revision.empty()) {
    if (IdentityOf(model.location) == model.identity) return absl::OkStatus();
    return Error(Reason::kModelNotFound,
                 "the files in {} have changed since this conversation began; start another",
                 model.name());
  }
  const std::string pinned =
      model.name().substr(0, model.name().find('@')) + '@' + model.location.revision;
  if (hub_.Find(pinned, ModelParts::kEverything).ok()) return absl::OkStatus();
  return hub_.Pull(pinned, ModelParts::kEverything, progress, cancellation).status();
}

absl::StatusOr<ModelSummary> Catalog::Pull(const Caller& /*caller*/, std::string_view name,
                                           const ProgressCallback& progress,
                                           const Cancellation& cancellation) const {
  ASSIGN_OR_RETURN(const ModelLocation location,
                   hub_.Pull(name, ModelParts::kEverything, progress, cancellation));
  return Inspect(location);
}

absl::StatusOr<ModelSummary> Catalog::Find(const Caller& /*caller*/, std::string_view name) const {
  ASSIGN_OR_RETURN(const ModelLocation location, hub_.Find(name, ModelParts::kEverything));
  return Inspect(location);
}

std::vector<ModelSummary> Catalog::List() const {
  std::vector<ModelSummary> models;
  for (const ModelLocation& location : hub_.List()) {
    if (auto summary = Inspect(location); summary.ok()) models.push_back(*std::move(summary));
  }
  return models;
}

}  // namespace anelmd
