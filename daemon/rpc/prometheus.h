#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace anelmd {

// Counts times, in seconds.
struct Histogram {
  static constexpr std::array kBounds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,  0.25, 0.5,
                                         1.0,   2.5,    5.0,   10.0, 25.0,  60.0, 150., 600.};

  void Add(double seconds, int64_t times = 1);

  std::array<int64_t, kBounds.size() + 1> counts = {};  // up to each bound, and beyond the last
  double sum = 0;
};

// Writes Prometheus's text format, version 0.0.4.
class PrometheusText {
 public:
  // A value may be any UTF-8 text.
  using Labels = std::vector<std::pair<std::string_view, std::string>>;

  // Begins the family that the next samples belong to. `type` is "counter", "gauge" or "histogram".
  PrometheusText& Family(std::string name, std::string_view type, std::string_view help);

  void Add(const Labels& labels, int64_t value);
  void Add(const Labels& labels, const Histogram& histogram);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void Line(std::string_view suffix, const Labels& labels, std::string_view value);

  std::string family_;
  std::string text_;
};

}  // namespace anelmd
