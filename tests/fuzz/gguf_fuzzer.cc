// The input is the start of a GGUF file. Zeros follow, so that a seed need be only a header.

#include "daemon/base/units.h"
#include "daemon/model/description.h"
#include "tests/fuzz/read_weights.h"

namespace anelmd::fuzz {

bool Try(std::string_view input) {
  const std::filesystem::path file = Scratch() / "model.gguf";
  Overwrite(file, input, 320 * kKiB);
  const absl::StatusOr<ModelDescription> model = ReadModelDescription(file);
  return Accepted(model.status()) && ReadWeights(file, model->spec);
}

}  // namespace anelmd::fuzz
