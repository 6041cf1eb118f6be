#include "daemon/backend/coreml/head_outputs.h"

#include <charconv>
#include <string_view>

#include "daemon/backend/coreml/runner.h"
#include "daemon/base/half.h"

namespace anelmd::coreml {
namespace {

template <typename Element>
absl::Status ReadAs(Type type, const ArrayView& array, std::vector<Element>& elements) {
  if (array.type() != type) {
    return Error(Reason::kModelUnsupported, "its output '{}' is not {}", array.name(),
                 type == Type::kInt32 ? "int32" : "float16");
  }
  elements.resize(array.elements());
  array.Read(std::as_writable_bytes(std::span(elements)));
  return absl::OkStatus();
}

// 0 for an output that holds no logits.
int PartNumber(std::string_view name) {
  constexpr std::string_view kStem = "logits";
  if (name == kStem || name == "output_logits") return 1;
  if (!name.starts_with(kStem)) return 0;
  int number = 0;
  const char* const end = name.data() + name.size();
  return std::from_chars(name.data() + kStem.size(), end, number).ptr == end ? number : 0;
}

}  // namespace

absl::Status ReadHalves(const ArrayView& array, std::vector<uint16_t>& halves) {
  return ReadAs(Type::kFloat16, array, halves);
}

absl::Status HeadOutputs::Take(const ArrayView& output) {
  if (output.name() == "argmax_idx") return ReadAs(Type::kInt32, output, winners_);
  if (output.name() == "argmax_val") return ReadHalves(output, winners_logits_);
  const int number = PartNumber(output.name());
  return number > 0 ? ReadHalves(output, parts_[number]) : absl::OkStatus();
}

absl::StatusOr<std::vector<uint16_t>> HeadOutputs::Join(std::span<const int> widths) const {
  if (parts_.empty() && !winners_.empty()) return Spread(widths);
  if (parts_.empty() || parts_.rbegin()->first != std::ssize(parts_)) {
    return Error(Reason::kModelUnsupported, "its outputs are not logits1, logits2 and so on");
  }
  std::vector<uint16_t> row;
  for (const auto& [number, part] : parts_) row.insert(row.end(), part.begin(), part.end());
  return row;
}

absl::StatusOr<std::vector<uint16_t>> HeadOutputs::Spread(std::span<const int> widths) const {
  if (winners_.size() != widths.size() || winners_logits_.size() != widths.size()) {
    return Error(Reason::kModelUnsupported,
                 "it gives the argmax of {} parts, which meta.yaml does not describe with "
                 "argmax_in_model and lm_head_chunk_sizes",
                 winners_.size());
  }
  std::vector<uint16_t> row;
  for (size_t part = 0; part < widths.size(); ++part) {
    if (winners_[part] < 0 || winners_[part] >= widths[part]) {
      return Error(Reason::kModelUnsupported, "it chose token {} of a part that has {}",
                   winners_[part], widths[part]);
    }
    const size_t first = row.size();
    row.resize(first + widths[part], FloatToHalf(kNoLogit));
    row[first + winners_[part]] = winners_logits_[part];
  }
  return row;
}

}  // namespace anelmd::coreml
