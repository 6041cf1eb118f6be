#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "anelm/anelm.h"

// Values as people read them. Nothing here writes anywhere.
namespace anelmctl {

// Text that cannot drive a terminal. Newlines and tabs stay, carriage returns go, other control
// characters are spelled out as in JSON, and bytes that make no character become U+FFFD.
std::string Harmless(std::string_view text);

// The same, with newlines, tabs and carriage returns spelled out too.
std::string OneLine(std::string_view text);

// The terminal columns that harmless text takes, and the longest start of it that fits.
int Columns(std::string_view text);
std::string_view Clip(std::string_view text, int columns);

double Seconds(std::chrono::nanoseconds span);

std::string OrDash(const std::string& text);
std::string Counted(int64_t count, std::string_view noun);  // "1 token", "2 tokens"
std::string FormatBytes(int64_t bytes);                     // "512 B", "1.5 MiB"
std::string FormatParameters(int64_t count);                // "135M", "1.5B"
std::string FormatSpan(std::chrono::nanoseconds span);      // "42s", "3m05s", "2h10m", "3d04h"
std::string FormatStats(const anelm::GenerateResult& result, bool simulated);
std::string FormatLogprobs(const std::vector<anelm::Logprobs>& places);
std::string FormatDropped(size_t messages);
std::string FormatResidency(const anelm::ModelInfo& model);
std::string FormatShares(const anelm::Residency& residency);  // "12% int8, 88% int4"
std::string FormatFallback(std::string_view backend, std::string_view reason);

// These names are part of the JSON output.
std::string_view NameOf(anelm::FinishReason reason);
std::string_view NameOf(anelm::Outcome outcome);
std::string_view NameOf(anelm::Overflow overflow);
std::string_view NameOf(anelm::Priority priority);
std::string_view NameOf(anelm::Role role);
std::string_view NameOf(anelm::SessionKind kind);
std::string_view NameOf(anelm::Stage stage);
std::string_view NameOf(anelm::ToolChoice choice);

// Aligned lines, one for each row, with every cell passed through OneLine().
using Rows = std::vector<std::vector<std::string>>;
std::string Table(const Rows& rows);

// At most `columns` wide. `per_second` is 0 while the rate is unknown.
std::string ProgressLine(const anelm::Progress& progress, double per_second, int columns);

}  // namespace anelmctl
