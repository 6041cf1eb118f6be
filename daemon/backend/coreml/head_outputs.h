#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "daemon/backend/coreml/array_view.h"

namespace anelmd::coreml {

// Gathers the outputs of one call of a head, in any order, into one row of fp16 logits.
class HeadOutputs {
 public:
  absl::Status Take(const ArrayView& output);

  // `widths` are those of the head's parts, which only a head that gives an argmax needs. Its row
  // has each part's winner, and kNoLogit elsewhere. MODEL_UNSUPPORTED if they make no row.
  [[nodiscard]] absl::StatusOr<std::vector<uint16_t>> Join(std::span<const int> widths) const;

 private:
  [[nodiscard]] absl::StatusOr<std::vector<uint16_t>> Spread(std::span<const int> widths) const;

  std::map<int, std::vector<uint16_t>> parts_;  // by number, as text would put 10 before 2
  std::vector<int32_t> winners_;
  std::vector<uint16_t> winners_logits_;
};

// A dense copy. MODEL_UNSUPPORTED if it is not float16.
absl::Status ReadHalves(const ArrayView& array, std::vector<uint16_t>& halves);

}  // namespace anelmd::coreml
