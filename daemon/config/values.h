#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

// Reads values as people write them. Letter case and surrounding spaces do not matter.
namespace anelmd {

// Digits only.
std::optional<int64_t> ParseCount(std::string_view text, int base = 10);

// Bytes, rounded down. K, M, G, T and KiB to TiB are powers of 1024; KB to TB are powers of 1000.
std::optional<int64_t> ParseSize(std::string_view text);

// One or more amounts in d, h, m or s: "90s", "1.5h", "1h30m". A bare number is refused.
std::optional<std::chrono::seconds> ParseDuration(std::string_view text);

// 1, on, yes, true, or their opposites.
std::optional<bool> ParseSwitch(std::string_view text);

}  // namespace anelmd
