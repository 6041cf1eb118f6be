// The input is a bundle's meta.yaml.

#include <string>

#include "daemon/model/bundle_parts.h"
#include "tests/fuzz/fuzz.h"

namespace anelmd::fuzz {

bool Try(std::string_view input) {
  const absl::StatusOr<BundleMeta> meta = ParseBundleMeta(input, "meta.yaml");
  if (!Accepted(meta.status())) return false;
  ANELM_CHECK(meta->context > 0 && meta->batch > 0 && !meta->chunks.empty());
  DefectsOf(*meta, /*layers=*/7);
  const auto exists = [](const std::string& name) {
    // No name may lead out of the bundle.
    ANELM_CHECK(name.find_first_of(std::string_view("/\0", 2)) == std::string::npos);
    return name.ends_with(".mlpackage.zip");
  };
  return Accepted(ResolveParts(*meta, exists).status());
}

}  // namespace anelmd::fuzz
