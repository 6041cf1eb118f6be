#include "daemon/rpc/prometheus.h"

#include <fmt/core.h>

#include <algorithm>

#include "absl/strings/str_replace.h"

namespace anelmd {

void Histogram::Add(double seconds, int64_t times) {
  counts[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()] += times;
  sum += seconds * static_cast<double>(times);
}

PrometheusText& PrometheusText::Family(std::string name, std::string_view type,
                                       std::string_view help) {
  family_ = std::move(name);
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", family_, help, type);
  return *this;
}

void PrometheusText::Add(const Labels& labels, int64_t value) {
  Line("", labels, std::to_string(value));
}

void PrometheusText::Add(const Labels& labels, const Histogram& histogram) {
  Labels bucket = labels;
  bucket.emplace_back("le", "");
  int64_t count = 0;
  for (size_t i = 0; i < histogram.counts.size(); ++i) {
    count += histogram.counts[i];
    const bool bounded = i < Histogram::kBounds.size();
    bucket.back().second = bounded ? fmt::format("{}", Histogram::kBounds[i]) : "+Inf";
    Line("_bucket", bucket, std::to_string(count));
  }
  Line("_sum", labels, fmt::format("{}", histogram.sum));
  Line("_count", labels, std::to_string(count));
}

void PrometheusText::Line(std::string_view suffix, const Labels& labels, std::string_view value) {
  std::string inside;
  for (const auto& [name, text] : labels) {
    inside +=
        fmt::format("{}{}=\"{}\"", inside.empty() ? "" : ",", name,
                    absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}));
  }
  text_ +=
      fmt::format("{}{}{} {}\n", family_, suffix, labels.empty() ? "" : "{" + inside + "}", value);
}

}  // namespace anelmd
