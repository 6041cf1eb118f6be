#include "daemon/backend/ane/compiler/cost.h"

#include <algorithm>

namespace anelmd::ane {
namespace {

struct Rates {
  double dispatch_seconds;
  double streamed_bytes;  // this and the next are per second
  double flops;
};

// The slowest published figures of each generation. M2 and M3 have too few of their own.
constexpr Rates kBeforeM4 = {230e-6, 51e9, 2.7e12};
constexpr Rates kFromM4 = {110e-6, 61e9, 5.4e12};

// The fastest published figure, since the device fuses some of the ops that are counted here.
constexpr double kResultBytesPerSecond = 24e9;

}  // namespace

double EstimateSeconds(const Graph& graph, Chip chip) {
  const Rates rates = chip == Chip::kM4 ? kFromM4 : kBeforeM4;
  const Work& work = graph.work();
  double weight_bytes = 0;
  for (const WeightFormat format :
       {WeightFormat::kFp16, WeightFormat::kInt8, WeightFormat::kInt4}) {
    weight_bytes += EncodedBytes(Streams(chip, format) ? format : WeightFormat::kFp16,
                                 work.weights[static_cast<size_t>(format)]);
  }
  // The device reads the arena and the host copies the other ports, at the same rate. An updated
  // arena is counted among the results.
  double port_bytes = 0;
  for (const Port& port : graph.inputs()) port_bytes += port.bytes();
  for (const Port& port : graph.outputs()) {
    const bool aliased = port.role == Role::kUpdatedKeys || port.role == Role::kUpdatedValues;
    if (!aliased) port_bytes += port.bytes();
  }
  return rates.dispatch_seconds +
         std::max(weight_bytes / rates.streamed_bytes, work.flops / rates.flops) +
         port_bytes / rates.streamed_bytes + work.result_bytes / kResultBytesPerSecond;
}

}  // namespace anelmd::ane
