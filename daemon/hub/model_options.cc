#include "daemon/hub/model_options.h"

#include <array>
#include <string>
#include <utility>

namespace anelmd {
namespace {

template <typename Choice, size_t kCount>
using Spellings = std::array<std::pair<Choice, std::string_view>, kCount>;

constexpr Spellings<BackendChoice, 4> kBackends = {{{BackendChoice::kAuto, "auto"},
                                                    {BackendChoice::kAne, "ane"},
                                                    {BackendChoice::kCoreMl, "coreml"},
                                                    {BackendChoice::kCpu, "cpu"}}};
constexpr Spellings<WeightsChoice, 4> kWeightFormats = {{{WeightsChoice::kAuto, "auto"},
                                                         {WeightsChoice::kFp16, "fp16"},
                                                         {WeightsChoice::kInt8, "int8"},
                                                         {WeightsChoice::kInt4, "int4"}}};

template <typename Choice, size_t kCount>
absl::StatusOr<std::optional<Choice>> ParseChoice(const Spellings<Choice, kCount>& spellings,
                                                  std::string_view what, std::string_view text) {
  if (text.empty()) return std::optional<Choice>();
  std::string legal;
  for (const auto& [choice, spelling] : spellings) {
    if (text == spelling) return std::optional(choice);
    legal += fmt::format("{}{}", legal.empty() ? "" : ", ", spelling);
  }
  return Error(Reason::kInvalidRequest, "'{}' is no {}; use one of {}", text, what, legal);
}

template <typename Choice, size_t kCount>
std::string_view Spell(const Spellings<Choice, kCount>& spellings, std::optional<Choice> wanted) {
  for (const auto& [choice, spelling] : spellings) {
    if (choice == wanted) return spelling;
  }
  return "";
}

}  // namespace

absl::StatusOr<std::optional<BackendChoice>> ParseBackendOption(std::string_view text) {
  return ParseChoice(kBackends, "backend", text);
}

absl::StatusOr<std::optional<WeightsChoice>> ParseWeightsOption(std::string_view text) {
  return ParseChoice(kWeightFormats, "format of weights", text);
}

std::string_view OptionName(std::optional<BackendChoice> backend) {
  return Spell(kBackends, backend);
}

std::string_view OptionName(std::optional<WeightsChoice> weights) {
  return Spell(kWeightFormats, weights);
}

}  // namespace anelmd
