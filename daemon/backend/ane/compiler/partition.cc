#include "daemon/backend/ane/compiler/partition.h"

#include <algorithm>

#include "daemon/backend/ane/compiler/decoder.h"
#include "daemon/base/units.h"

namespace anelmd::ane {
namespace {

constexpr int64_t kMaxWeightBytes = 1'600'000'000;
constexpr int kMaxOps = 1900;
constexpr int kMaxPorts = 127;

// Keys and values, in and out, and perhaps a mask of its own.
constexpr int kPortsPerLayer = 5;
// The residual in and out, three kinds of angle, placement and keep.
constexpr int kSharedPorts = 7;
constexpr int kMaxLayers = (kMaxPorts - kSharedPorts) / kPortsPerLayer;

// A layer alone also has the ops that a program's layers share, so sums of this err high.
int CountOps(const ModelSpec& spec, const DecoderConstants& layer) {
  const Shape shape{1, 1};
  return std::max(BuildDecoder(spec, layer, Form::kConservative, shape).work().ops,
                  BuildDecoder(spec, layer, Form::kLean, shape).work().ops);
}

}  // namespace

absl::Status CheckModelFits(const ModelSpec& spec, Chip chip) {
  const int widest = std::max(spec.hidden_size, spec.heads * spec.head_dim);
  if (widest <= MaxExtent(chip)) return absl::OkStatus();
  return Error(Reason::kModelUnsupported,
               "the model is {} wide, and the Neural Engine of an {} takes {}; use the CPU backend",
               widest, ChipName(chip), MaxExtent(chip));
}

absl::StatusOr<std::vector<DecoderConstants>> CutLayers(const ModelPlan& plan) {
  std::vector<DecoderConstants> programs;
  int first = 0;
  int ops = 0;
  int64_t bytes = 0;
  for (int index = 0; index < plan.spec.layers; ++index) {
    const DecoderConstants layer(plan, index, 1);
    const int layer_ops = CountOps(plan.spec, layer);
    const int64_t layer_bytes = layer.blob.DeviceBytes(plan.chip);
    if (layer_bytes > kMaxWeightBytes || layer_ops > kMaxOps) {
      return Error(Reason::kModelUnsupported,
                   "one layer takes {} and {} operations, and a Neural Engine program holds {} and "
                   "{}; use narrower weights or the CPU backend",
                   FormatBytes(layer_bytes), layer_ops, FormatBytes(kMaxWeightBytes), kMaxOps);
    }
    if (index - first == kMaxLayers || ops + layer_ops > kMaxOps ||
        bytes + layer_bytes > kMaxWeightBytes) {
      programs.emplace_back(plan, first, index - first);
      first = index;
      ops = 0;
      bytes = 0;
    }
    ops += layer_ops;
    bytes += layer_bytes;
  }
  programs.emplace_back(plan, first, plan.spec.layers - first);
  return programs;
}

std::vector<HeadConstants> CutHead(const ModelPlan& plan) {
  const WeightFormat format = plan.head.matrix->format();
  // A token takes a row and perhaps a scale. The records and padding take less than the margin.
  const int64_t token_bytes =
      EncodedBytes(Streams(plan.chip, format) ? format : WeightFormat::kFp16,
                   plan.spec.hidden_size) +
      2;
  const int most = static_cast<int>(std::min<int64_t>(
      (kMaxWeightBytes - kMiB) / token_bytes, int64_t{kMaxPorts - 1} * MaxExtent(plan.chip)));
  std::vector<HeadConstants> programs;
  for (int first = 0; first < plan.spec.vocab_size;) {
    const int count = std::min(most, plan.spec.vocab_size - first);
    programs.emplace_back(plan, first, count);
    first += count;
  }
  return programs;
}

}  // namespace anelmd::ane
