#include "daemon/worker/bundle_launch.h"

#include <spdlog/spdlog.h>

#include <span>
#include <string>
#include <system_error>

#include "daemon/model/bundle_parts.h"

namespace anelmd::worker {
namespace {

namespace fs = std::filesystem;

using coreml::Role;

// The part as Core ML loads it. What is made for that appears only when it is whole.
absl::StatusOr<fs::path> Compiled(const fs::path& part, const fs::path& scratch,
                                  BundleWorker& worker, const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(fs::path plain, UnpackPart(part, scratch, cancellation));
  if (plain.extension() != ".mlpackage") return plain;
  fs::path whole = scratch / plain.filename().replace_extension(".mlmodelc");
  std::error_code error;
  if (fs::exists(whole, error)) return whole;
  const fs::path partial = scratch / "partial.mlmodelc";
  fs::remove_all(partial, error);
  RETURN_IF_ERROR(worker.Compile(plain, partial));
  fs::rename(partial, whole, error);
  if (error) return FileError("write", whole, error.value());
  return whole;
}

absl::Status CheckAgainstPlan(const coreml::Geometry& geometry, const BundlePlan& plan) {
  if (geometry.context < plan.meta.context) {
    return Error(Reason::kModelCorrupt,
                 "its meta.yaml has a context_length of {}, but its models hold {}; correct that",
                 plan.meta.context, geometry.context);
  }
  if (geometry.vocabulary < plan.least_vocabulary) {
    return Error(Reason::kModelCorrupt,
                 "its tokenizer or meta.yaml counts {} tokens, but its head has only {}; use the "
                 "files of the model that it was converted from, and pad a Llama's vocabulary to a "
                 "multiple of 8 before converting it",
                 plan.least_vocabulary, geometry.vocabulary);
  }
  return absl::OkStatus();
}

absl::Status LoadFunctions(const BundlePlan& plan, LoadedBundle& bundle,
                           const ProgressCallback& progress, const Cancellation& cancellation) {
  const BundleMeta& meta = plan.meta;
  BundleWorker& worker = *bundle.worker;
  ASSIGN_OR_RETURN(const std::vector<std::string> parts, ResolveParts(meta, plan.folder));
  const std::span<const std::string> chunks =
      std::span(parts).subspan(meta.monolithic() ? 0 : 1, meta.chunks.size());
  const auto load = [&](Role role, const std::string& part) -> absl::Status {
    if (progress) {
      progress({Progress::Stage::kCompiling, std::ssize(bundle.functions),
                std::ssize(parts) + std::ssize(chunks), part});
    }
    ASSIGN_OR_RETURN(fs::path path,
                     Compiled(plan.folder / part, plan.scratch, worker, cancellation));
    RETURN_IF_ERROR(worker.Load(role, path));
    bundle.functions.emplace_back(role, std::move(path));
    return absl::OkStatus();
  };
  if (!meta.monolithic()) RETURN_IF_ERROR(load(Role::kEmbeddings, parts.front()));
  for (const std::string& chunk : chunks) RETURN_IF_ERROR(load(Role::kInfer, chunk));
  if (!meta.monolithic()) RETURN_IF_ERROR(load(Role::kHead, parts.back()));
  RETURN_IF_ERROR(
      worker.Assemble(meta.argmax ? std::span(meta.head_parts) : std::span<const int>()));
  RETURN_IF_ERROR(CheckAgainstPlan(worker.geometry(), plan));

  if (NormsEveryChunk(meta)) {
    bundle.prefill = Error(Reason::kBackendFailed, "its infer and prefill apply different norms");
  }
  for (const std::string& chunk : chunks) {
    if (bundle.prefill.ok()) bundle.prefill = load(Role::kPrefill, chunk);
  }
  return worker.lost() ? bundle.prefill : absl::OkStatus();
}

std::string Percent(const absl::StatusOr<double>& error) {
  return error.ok() ? fmt::format("{:.2f}%", 100 * *error) : "unknown";
}

}  // namespace

absl::StatusOr<LoadedBundle> LoadBundle(const BundlePlan& plan, const ProgressCallback& progress,
                                        const Cancellation& cancellation) {
  LoadedBundle bundle;
  ASSIGN_OR_RETURN(bundle.worker, BundleWorker::Start(plan.worker));
  absl::Status loaded;
  {
    const OnCancel abandon(cancellation, [worker = bundle.worker.get()] { worker->Abandon(); });
    loaded = LoadFunctions(plan, bundle, progress, cancellation);
  }
  RETURN_IF_ERROR(cancellation.Check());
  if (ReasonOf(loaded) == Reason::kBackendFailed) {
    return Error(Reason::kBackendFailed,
                 "{}; if its files are whole, this chip or macOS cannot run it, so try another "
                 "conversion of the model, or its safetensors or GGUF files",
                 MessageOf(loaded));
  }
  RETURN_IF_ERROR(loaded);
  return bundle;
}

absl::StatusOr<coreml::Agreement> MeasureBundle(const BundlePlan& plan, const LoadedBundle& bundle,
                                                const Cancellation& cancellation) {
  const OnCancel abandon(cancellation, [&] { bundle.worker->Abandon(); });
  absl::StatusOr<coreml::Agreement> agreement = Measure(*bundle.worker, plan.text, cancellation);
  RETURN_IF_ERROR(cancellation.Check());
  if (!agreement.ok()) return WithContext(agreement.status(), "the self-check could not run");
  if (!bundle.prefill.ok()) agreement->batched = agreement->padded = bundle.prefill;
  return agreement;
}

absl::StatusOr<coreml::CheckedRunner> CheckBundle(const BundlePlan& plan, LoadedBundle bundle,
                                                  const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const coreml::Agreement agreement, MeasureBundle(plan, bundle, cancellation));
  spdlog::info("self-check of {}: errors of {} rewound, {} batched, {} padded and {} copied",
               plan.folder.string(), Percent(agreement.rewound), Percent(agreement.batched),
               Percent(agreement.padded), Percent(agreement.copied));
  return Approve(std::move(bundle.worker), agreement, plan.meta.promises_prefill);
}

}  // namespace anelmd::worker
