#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "daemon/backend/ane/compiler/matrix.h"
#include "daemon/base/cancel.h"
#include "daemon/base/progress.h"
#include "daemon/base/status.h"

namespace anelmd::ane {

// A tensor in a weight file.
struct BlobRef {
  WeightFormat format = WeightFormat::kFp16;
  std::vector<int> dims;
  int64_t offset = 0;  // of its record, which is what MIL refers to
};

// The layout of one weights.bin, in Core ML's blob format. Matrices are read and encoded only as
// the file is written.
class Blob {
 public:
  // Rounds `values` to fp16.
  BlobRef Add(std::vector<int> dims, std::span<const float> values);
  BlobRef Add(std::shared_ptr<const Matrix> matrix, Block block);

  [[nodiscard]] int64_t file_bytes() const { return end_; }

  // What the tensors take once `chip` has expanded those that it cannot stream.
  [[nodiscard]] int64_t DeviceBytes(Chip chip) const;

  // Differs between files whose content differs.
  [[nodiscard]] std::string FileName() const;

  // The file appears whole or not at all.
  absl::Status Write(const std::filesystem::path& path, const ProgressCallback& progress,
                     const Cancellation& cancellation) const;

 private:
  struct Entry {
    BlobRef ref;
    int64_t elements = 0;
    std::string data;  // unless it comes from `matrix`
    std::shared_ptr<const Matrix> matrix;
    Block block;
  };

  BlobRef Append(Entry entry);
  absl::Status Emit(const std::function<absl::Status(std::string_view)>& write) const;

  static constexpr int64_t kRecordBytes = 64;

  std::vector<Entry> entries_;
  int64_t end_ = kRecordBytes;
  Digest digest_;
};

}  // namespace anelmd::ane
