#include "daemon/model/origin.h"

#include "daemon/platform/file_stamp.h"

namespace anelmd {
namespace {

class KnownFile final : public ByteSource {
 public:
  KnownFile(std::shared_ptr<const ByteSource> file, Origin origin)
      : file_(std::move(file)), origin_(std::move(origin)) {}

  [[nodiscard]] int64_t size() const override { return file_->size(); }
  absl::Status ReadAt(int64_t offset, std::span<std::byte> out) const override {
    return file_->ReadAt(offset, out);
  }
  [[nodiscard]] const Origin& origin() const { return origin_; }

 private:
  std::shared_ptr<const ByteSource> file_;
  Origin origin_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenWithOrigin(
    const std::filesystem::path& path) {
  std::error_code error;
  Origin origin{std::filesystem::canonical(path, error), FileStamp(path)};
  ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> file, OpenFile(path));
  // A file that changes under our hands has no state to speak of.
  if (error || origin.stamp.empty() || FileStamp(path) != origin.stamp) return file;
  return std::make_shared<const KnownFile>(std::move(file), std::move(origin));
}

const Origin* OriginOf(const ByteSource& source) {
  const auto* known = dynamic_cast<const KnownFile*>(&source);
  return known == nullptr ? nullptr : &known->origin();
}

}  // namespace anelmd
