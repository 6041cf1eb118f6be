#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

std::string_view LabelOf(anelm::Stage stage) {
  switch (stage) {
    case anelm::Stage::kDownloading:
      return "Downloading";
    case anelm::Stage::kLoading:
      return "Loading";
    case anelm::Stage::kReadingPrompt:
      return "Reading the prompt";
    case anelm::Stage::kCompiling:
      return "Compiling";
    case anelm::Stage::kChecking:
      return "Checking";
    default:
      return "Working";
  }
}

// What follows the bar, most telling first.
std::vector<std::string> ProgressDetails(const anelm::Progress& progress, double per_second) {
  const bool bytes =
      progress.stage == anelm::Stage::kDownloading || progress.stage == anelm::Stage::kLoading;
  const auto amount = [&](int64_t n) { return bytes ? FormatBytes(n) : std::to_string(n); };
  std::string count = amount(progress.done);
  if (progress.total > 0) count += " / " + amount(progress.total);
  if (progress.stage == anelm::Stage::kReadingPrompt) count += " tokens";
  if (progress.stage == anelm::Stage::kCompiling) count += " programs";

  std::vector<std::string> details = {count};
  if (per_second < 1) return details;
  if (bytes) details.push_back(FormatBytes(static_cast<int64_t>(per_second)) + "/s");
  if (progress.total > progress.done) {
    const double left =
        std::min(static_cast<double>(progress.total - progress.done) / per_second, 1e8);
    details.push_back("ETA " + FormatSpan(std::chrono::seconds(std::llround(left))));
  }
  return details;
}

}  // namespace

std::string ProgressLine(const anelm::Progress& progress, double per_second, int columns) {
  constexpr int kWidestDetails = 48;  // so that the bar keeps its length as the numbers change
  constexpr int kLongestBar = 30;
  std::string line(LabelOf(progress.stage));
  if (progress.total > 0) {
    const double share = std::clamp(
        static_cast<double>(progress.done) / static_cast<double>(progress.total), 0.0, 1.0);
    line += fmt::format(" {:3}%", static_cast<int>(share * 100));
    const int bar = std::min(kLongestBar, columns - Columns(line) - kWidestDetails - 3);
    if (bar >= 5) {
      line += fmt::format(" [{:<{}}]", std::string(static_cast<size_t>(share * bar), '='), bar);
    }
  }
  std::vector<std::string> details = ProgressDetails(progress, per_second);
  if (!progress.item.empty()) details.push_back(OneLine(progress.item));
  for (const std::string& detail : details) {
    if (Columns(line) + 2 + Columns(detail) > columns) break;
    line += "  " + detail;
  }
  return std::string(Clip(line, columns));
}

}  // namespace anelmctl
