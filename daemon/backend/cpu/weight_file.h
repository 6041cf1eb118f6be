#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "daemon/backend/cpu/thread_pool.h"
#include "daemon/base/status.h"
#include "daemon/model/origin.h"
#include "daemon/platform/mapped_file.h"

// One file of the weight cache: the weights, then their key, then sizes, a checksum and the
// format's version. The weights come first so that they start on a huge page.
namespace anelmd::cpu {

// All that packed weights depend on.
struct WeightKey {
  Origin origin;       // of the first tensor
  std::string recipe;  // the packing's version, and each tensor's place and format

  friend bool operator==(const WeightKey&, const WeightKey&) = default;
};

// The same for equal keys in every release, and ends with kWeightFileSuffix.
std::string WeightFileName(const WeightKey& key);
inline constexpr const char* kWeightFileSuffix = ".packed";

int64_t WeightFileBytes(const WeightKey& key, size_t weight_bytes);

// Makes a new, read-only file. After a failure a part of it may be left.
absl::Status WriteWeightFile(const std::filesystem::path& path, const WeightKey& key,
                             std::span<const std::byte> weights);

// Maps the weights and checks every byte. Fails unless the file is whole, and was written with
// this key and this many bytes.
absl::StatusOr<MappedFile> MapWeightFile(const std::filesystem::path& path, const WeightKey& key,
                                         size_t weight_bytes, ThreadPool& pool);

// Empty if the file is damaged or of another version.
std::optional<Origin> ReadWeightFileOrigin(const std::filesystem::path& path);

}  // namespace anelmd::cpu
