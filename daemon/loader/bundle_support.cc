#include "daemon/loader/bundle_support.h"

#include <string>
#include <vector>

#include "daemon/model/bundle_parts.h"

namespace anelmd {

absl::StatusOr<coreml::Runtime> OpenCoreMl(const Environment& environment) {
  return coreml::Runtime::Open(environment.Get(kCoreMlVariable));
}

absl::Status WhyNoBundles(const Settings& settings, const Environment& environment) {
  const auto runtime = OpenCoreMl(environment);
  if (!runtime.ok()) {
    return Error(Reason::kModelUnsupported,
                 "it is an ANEMLL bundle, which needs Core ML on macOS 15 or later ({}); use the "
                 "original model's safetensors or GGUF files",
                 MessageOf(runtime.status()));
  }
  if (settings.backend == BackendChoice::kCpu) {
    return Error(
        Reason::kModelUnsupported,
        "it is an ANEMLL bundle, which runs only on the Neural Engine, and anelmd runs with "
        "--backend cpu; start it with --backend auto or coreml");
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> MemoryOfBundle(const std::filesystem::path& folder,
                                       const BundleMeta& meta) {
  ASSIGN_OR_RETURN(const std::vector<std::string> parts, ResolveParts(meta, folder));
  int64_t total = 0;
  for (const std::string& part : parts) {
    ASSIGN_OR_RETURN(const int64_t bytes, MeasurePart(folder / part));
    // Each of a chunk's two functions holds a copy.
    const bool is_chunk = meta.monolithic() || (&part != &parts.front() && &part != &parts.back());
    total += is_chunk ? 2 * bytes : bytes;
  }
  return total;
}

}  // namespace anelmd
