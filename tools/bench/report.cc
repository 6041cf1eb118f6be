#include "tools/bench/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

namespace anelm_bench {
namespace {

using Json = nlohmann::ordered_json;
using Values = std::vector<double>;

double Median(Values values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// Milliseconds for a turn, and otherwise tokens a second.
Values Figures(const Workload& workload, Values seconds) {
  const int tokens = workload.work == Work::kPrefill ? workload.prompt : workload.generate;
  for (double& value : seconds) {
    value = workload.work == Work::kTurn ? 1000 * value : workload.streams * tokens / value;
  }
  return seconds;
}

const PeerTimes& BetterPeer(const Outcome& outcome) {
  return *std::ranges::min_element(outcome.peers, {},
                                   [](const PeerTimes& peer) { return Median(peer.seconds); });
}

Values Ratios(const Outcome& outcome) {
  Values ratios(outcome.seconds.size());
  std::ranges::transform(BetterPeer(outcome).seconds, outcome.seconds, ratios.begin(),
                         std::divides());
  return ratios;
}

std::optional<double> ShareOfLimit(const Setting& setting, const Outcome& outcome) {
  // A chat's tokens are only roughly known, since its template adds some.
  if (!setting.ceiling || outcome.workload.work == Work::kTurn) return std::nullopt;
  return setting.ceiling->Seconds(outcome.workload) / Median(outcome.seconds);
}

std::string Label(const Workload& workload) {
  switch (workload.work) {
    case Work::kPrefill:
      return fmt::format("prefill {}", workload.prompt);
    case Work::kDecode:
      return fmt::format("decode {}", workload.generate);
    case Work::kDepth:
      return fmt::format("decode at {}", workload.depth);
    case Work::kStreams:
      return fmt::format("{} streams", workload.streams);
    case Work::kTurn:
      return fmt::format("turn 2 at {}, ms", workload.depth);
  }
  return {};
}

std::string FormatSpread(const Values& values, int decimals) {
  const auto [low, high] = std::ranges::minmax(values);
  return fmt::format("{0:.{3}f} ({1:.{3}f} to {2:.{3}f})", Median(values), low, high, decimals);
}

std::string Columns(std::string_view work, std::string_view ours, std::string_view share,
                    std::string_view theirs, std::string_view flash, std::string_view ratio) {
  return fmt::format("{:19} {:26} {:>8}  {:26} {:5}  {}\n", work, ours, share, theirs, flash,
                     ratio);
}

Json SpreadJson(const Values& values) {
  const auto [low, high] = std::ranges::minmax(values);
  return {{"median", Median(values)}, {"low", low}, {"high", high}, {"rounds", values}};
}

Json OutcomeJson(const Setting& setting, const Outcome& outcome) {
  const Workload& workload = outcome.workload;
  const std::optional<double> share = ShareOfLimit(setting, outcome);
  Json peers = Json::array();
  for (const PeerTimes& peer : outcome.peers) {
    Json entry = {{"flash_attention", peer.flash_attention},
                  {"better", &peer == &BetterPeer(outcome)}};
    entry.update(SpreadJson(Figures(workload, peer.seconds)));
    peers.push_back(entry);
  }
  return {{"work", kWorkNames[static_cast<size_t>(workload.work)]},
          {"streams", workload.streams},
          {"depth", workload.depth},
          {"prompt", workload.prompt},
          {"generate", workload.generate},
          {"unit", workload.work == Work::kTurn ? "ms" : "tokens/s"},
          {"anelm", SpreadJson(Figures(workload, outcome.seconds))},
          {"share_of_limit", share ? Json(*share) : Json()},
          {"peer", peers},
          {"ratio", peers.empty() ? Json() : SpreadJson(Ratios(outcome))}};
}

}  // namespace

std::string FormatHeading(const Setting& setting) {
  const anelm::Residency& place = *setting.model.residency;
  std::string text =
      fmt::format("{}: {} on {}{}, {} threads, {} kernels\n", setting.model.name, place.weights,
                  place.backend, place.simulated ? " (SIMULATED: no measure of the hardware)" : "",
                  setting.daemon.threads, setting.daemon.cpu_kernels);
  if (setting.ceiling) {
    const Limits& limits = setting.ceiling->limits();
    text += fmt::format(
        "Limits: {:.1f} GB/s; {:.0f} G multiply-adds a second for weights, {:.0f} G for floats\n",
        limits.bytes / 1e9, limits.weight_multiply_adds / 1e9, limits.float_multiply_adds / 1e9);
  }
  return text + "Tokens a second unless marked: the median, and the range.\n\n" +
         Columns("WORK", "ANELM", "OF LIMIT", "PEER", "FLASH", "TIMES AS FAST");
}

std::string FormatRow(const Setting& setting, const Outcome& outcome) {
  const Workload& workload = outcome.workload;
  const std::string ours = FormatSpread(Figures(workload, outcome.seconds), 1);
  const std::optional<double> share = ShareOfLimit(setting, outcome);
  const std::string percent = share ? fmt::format("{:.0f}%", 100 * *share) : "-";
  if (outcome.peers.empty()) return Columns(Label(workload), ours, percent, "-", "-", "-");
  const PeerTimes& peer = BetterPeer(outcome);
  return Columns(Label(workload), ours, percent, FormatSpread(Figures(workload, peer.seconds), 1),
                 peer.flash_attention ? "on" : "off", FormatSpread(Ratios(outcome), 2));
}

std::string FormatJson(const Setting& setting, const std::vector<Outcome>& outcomes) {
  const anelm::Residency& place = *setting.model.residency;
  Json limits;
  if (setting.ceiling) {
    const Limits& rates = setting.ceiling->limits();
    limits = {{"bytes_per_second", rates.bytes},
              {"weight_multiply_adds_per_second", rates.weight_multiply_adds},
              {"float_multiply_adds_per_second", rates.float_multiply_adds}};
  }
  Json results = Json::array();
  for (const Outcome& outcome : outcomes) results.push_back(OutcomeJson(setting, outcome));
  const Json report = {{"model", setting.model.name},
                       {"backend", place.backend},
                       {"simulated", place.simulated},
                       {"weights", place.weights},
                       {"memory_bytes", place.memory_bytes},
                       {"threads", setting.daemon.threads},
                       {"cpu_kernels", setting.daemon.cpu_kernels},
                       {"limits", limits},
                       {"results", results}};
  return report.dump() + '\n';
}

}  // namespace anelm_bench
