#include "tools/anelmctl/render.h"

#include <fmt/core.h>

#include <algorithm>
#include <cwchar>

namespace anelmctl {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

struct Character {
  char32_t code;
  size_t bytes;
};

// The start of `text`. A byte that begins no character gives one kReplacement.
Character FirstCharacter(std::string_view text) {
  constexpr Character kMalformed{kReplacement, 1};
  constexpr char32_t kLeastCode[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC0 || lead > 0xF4 || text.size() < bytes) return kMalformed;
  char32_t code = lead & (0x7FU >> bytes);
  for (size_t i = 1; i < bytes; ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if ((byte & 0xC0U) != 0x80) return kMalformed;
    code = code << 6U | (byte & 0x3FU);
  }
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeastCode[bytes] || code > 0x10FFFF || surrogate) return kMalformed;
  return {code, bytes};
}

std::string Escape(std::string_view text, bool keep_lines) {
  std::string out;
  while (!text.empty()) {
    const auto [code, bytes] = FirstCharacter(text);
    if (code == '\n') {
      out += keep_lines ? "\n" : "\\n";
    } else if (code == '\t') {
      out += keep_lines ? "\t" : "\\t";
    } else if (code == '\r') {
      out += keep_lines ? "" : "\\r";
    } else if (code < 0x20 || (code >= 0x7F && code < 0xA0)) {
      out += fmt::format("\\u{:04x}", static_cast<uint32_t>(code));
    } else {
      out += code == kReplacement ? "\uFFFD" : text.substr(0, bytes);
    }
    text.remove_prefix(bytes);
  }
  return out;
}

int ColumnsOf(char32_t code) {
  const int columns = wcwidth(static_cast<wchar_t>(code));
  return columns < 0 ? 1 : columns;
}

std::string Rate(int tokens, std::chrono::nanoseconds span) {
  if (tokens <= 0 || span.count() <= 0) return "";
  return fmt::format(", {:.1f} tokens/s", tokens / Seconds(span));
}

}  // namespace

std::string Harmless(std::string_view text) { return Escape(text, /*keep_lines=*/true); }
std::string OneLine(std::string_view text) { return Escape(text, /*keep_lines=*/false); }

int Columns(std::string_view text) {
  int columns = 0;
  while (!text.empty()) {
    const Character character = FirstCharacter(text);
    columns += ColumnsOf(character.code);
    text.remove_prefix(character.bytes);
  }
  return columns;
}

std::string_view Clip(std::string_view text, int columns) {
  size_t end = 0;
  while (end < text.size()) {
    const Character character = FirstCharacter(text.substr(end));
    columns -= ColumnsOf(character.code);
    if (columns < 0) break;
    end += character.bytes;
  }
  return text.substr(0, end);
}

double Seconds(std::chrono::nanoseconds span) {
  return std::chrono::duration<double>(span).count();
}

std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

std::string Counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  while (value >= 1023.95) {
    value /= 1024;
    ++prefix;
  }
  return fmt::format("{:.1f} {}iB", value, *prefix);
}

std::string FormatParameters(int64_t count) {
  if (count == 0) return "-";  // a bundle does not say
  const auto value = static_cast<double>(count);
  if (value >= 999.5e6) return fmt::format("{:.1f}B", value / 1e9);
  if (value >= 999.5e3) return fmt::format("{:.0f}M", value / 1e6);
  if (value >= 1e3) return fmt::format("{:.0f}K", value / 1e3);
  return std::to_string(count);
}

std::string FormatSpan(std::chrono::nanoseconds span) {
  const int64_t s = std::max<int64_t>(0, std::chrono::floor<std::chrono::seconds>(span).count());
  if (s < 60) return fmt::format("{}s", s);
  if (s < 3600) return fmt::format("{}m{:02}s", s / 60, s % 60);
  if (s < 86400) return fmt::format("{}h{:02}m", s / 3600, s % 3600 / 60);
  return fmt::format("{}d{:02}h", s / 86400, s % 86400 / 3600);
}

std::string FormatStats(const anelm::GenerateResult& result, bool simulated) {
  const anelm::Usage& usage = result.usage;
  const anelm::Timings& timings = result.timings;
  // The first token of a reply comes out of the prompt's time.
  Rows rows = {
      {"model", fmt::format("{} on {}, seed {}", result.model, result.backend, result.seed)},
      {"load", fmt::format("{:.2f} s", Seconds(timings.load))},
      {"prompt", fmt::format("{} tokens ({} cached) in {:.2f} s{}", usage.prompt_tokens,
                             usage.cached_tokens, Seconds(timings.prompt),
                             Rate(usage.prompt_tokens - usage.cached_tokens, timings.prompt))},
      {"reply",
       fmt::format("{} tokens in {:.2f} s{}", usage.generated_tokens, Seconds(timings.generation),
                   Rate(usage.generated_tokens - 1, timings.generation))},
  };
  if (usage.reasoning_tokens > 0) {
    rows.push_back({"thought", fmt::format("{} of the reply's tokens", usage.reasoning_tokens)});
  }
  if (usage.guessed_tokens > 0) {
    rows.push_back({"guesses", fmt::format("{} of {} were right", usage.accepted_guesses,
                                           usage.guessed_tokens)});
  }
  if (simulated)
    rows.push_back(
        {"note", "SIMULATOR, not hardware: these times say nothing about a Neural Engine"});
  return Table(rows);
}

std::string FormatLogprobs(const std::vector<anelm::Logprobs>& places) {
  Rows rows = {{"ID", "TOKEN", " LOGPROB"}};
  if (!places.empty() && !places.front().top.empty()) rows.front().emplace_back("LIKELIEST");
  for (const auto& [chosen, top] : places) {
    rows.push_back({std::to_string(chosen.token_id), '"' + chosen.piece + '"',
                    fmt::format("{:8.4f}", chosen.logprob)});
    for (const anelm::TokenLogprob& other : top) {
      rows.back().push_back(fmt::format("\"{}\" {:.2f}", other.piece, other.logprob));
    }
  }
  return Table(rows);
}

std::string FormatDropped(size_t messages) {
  return fmt::format("[dropped {} to make room in the context]",
                     Counted(static_cast<int64_t>(messages), "old message"));
}

std::string FormatResidency(const anelm::ModelInfo& model) {
  if (!model.residency) return "no";
  const anelm::Residency& place = *model.residency;
  std::string text = fmt::format("{} on {}", place.weights, place.backend);
  if (place.simulated) text += " (simulated)";
  if (!place.form.empty()) text += fmt::format(", {} form", place.form);
  text += ", " + FormatBytes(place.memory_bytes);
  if (place.fallback_memory_bytes > 0) {
    text += fmt::format(", and {} on cpu", FormatBytes(place.fallback_memory_bytes));
  }
  if (place.pinned) {
    text += ", pinned";
  } else if (place.busy) {
    text += ", in use";
  } else if (place.expire_time) {
    const auto left = *place.expire_time - std::chrono::system_clock::now();
    text += ", unloads in " + FormatSpan(std::chrono::ceil<std::chrono::seconds>(left));
  }
  return text;
}

std::string FormatShares(const anelm::Residency& residency) {
  double total = 0;
  for (const anelm::FormatBytes& part : residency.formats) total += static_cast<double>(part.bytes);
  std::string text;
  for (const anelm::FormatBytes& part : residency.formats) {
    if (part.bytes <= 0) continue;
    text += fmt::format("{}{:.3g}% {}", text.empty() ? "" : ", ",
                        100 * static_cast<double>(part.bytes) / total, part.format);
  }
  return text.empty() ? "-" : text;
}

std::string FormatFallback(std::string_view backend, std::string_view reason) {
  return fmt::format("[served by {}: {}]", backend, OneLine(reason));
}

std::string_view NameOf(anelm::Outcome outcome) {
  constexpr std::string_view kNames[] = {"unknown", "passed", "failed", "measured", "unsettled"};
  return kNames[static_cast<int>(outcome)];
}

std::string_view NameOf(anelm::FinishReason reason) {
  constexpr std::string_view kNames[] = {"unknown", "stop", "length", "interrupted", "tool_calls"};
  return kNames[static_cast<int>(reason)];
}

std::string_view NameOf(anelm::Role role) {
  constexpr std::string_view kNames[] = {"unknown", "system", "user", "assistant", "tool"};
  return kNames[static_cast<int>(role)];
}

std::string_view NameOf(anelm::SessionKind kind) {
  constexpr std::string_view kNames[] = {"unknown", "chat", "tokens"};
  return kNames[static_cast<int>(kind)];
}

std::string_view NameOf(anelm::Overflow overflow) {
  constexpr std::string_view kNames[] = {"unknown", "error", "drop-oldest"};
  return kNames[static_cast<int>(overflow)];
}

std::string_view NameOf(anelm::Priority priority) {
  constexpr std::string_view kNames[] = {"unknown", "interactive", "normal", "background"};
  return kNames[static_cast<int>(priority)];
}

std::string_view NameOf(anelm::Stage stage) {
  constexpr std::string_view kNames[] = {"unknown",        "downloading", "loading",
                                         "reading_prompt", "compiling",   "checking"};
  return kNames[static_cast<int>(stage)];
}

std::string_view NameOf(anelm::ToolChoice choice) {
  constexpr std::string_view kNames[] = {"unknown", "auto", "none", "required"};
  return kNames[static_cast<int>(choice)];
}

std::string Table(const Rows& rows) {
  std::vector<int> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], Columns(OneLine(row[i])));
  }
  std::string out;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = OneLine(row[i]);
      out += cell;
      if (i + 1 < row.size()) out.append(widths[i] - Columns(cell) + 2, ' ');
    }
    out += '\n';
  }
  return out;
}

}  // namespace anelmctl
