#include "daemon/hub/download_quota.h"

#include <algorithm>

#include "daemon/hub/record.h"

namespace anelmd {
namespace {

constexpr int kQuotaFormat = 1;
constexpr int64_t kMaxCountedBytes = int64_t{1} << 62;
constexpr std::string_view kQuotaRemedy = "an admin can delete it, which starts the count afresh";

}  // namespace

DownloadQuota::DownloadQuota(const std::filesystem::path& folder, uint32_t uid, int64_t limit_bytes)
    : file_(folder / fmt::format("{}.json", uid)), uid_(uid), limit_(limit_bytes) {}

absl::StatusOr<int64_t> DownloadQuota::Used() const {
  ASSIGN_OR_RETURN(const auto record, ReadRecordFile(file_, kQuotaFormat, kQuotaRemedy));
  if (!record) return 0;
  if (const auto bytes = RecordReader(*record).Count("bytes", kMaxCountedBytes)) return *bytes;
  return Error(Reason::kStoreCorrupt, "{} is damaged; {}", file_.string(), kQuotaRemedy);
}

absl::Status DownloadQuota::Check(int64_t bytes) const {
  ASSIGN_OR_RETURN(const int64_t used, Used());
  if (bytes <= limit_ - used) return Add(0);
  return Error(Reason::kLimitExceeded,
               "the download needs {}, but user {} has {} left of an allowance of {}; ask an admin "
               "to pull the model, or to raise access.download_per_user",
               FormatBytes(bytes), uid_, FormatBytes(std::max<int64_t>(limit_ - used, 0)),
               FormatBytes(limit_));
}

absl::Status DownloadQuota::Add(int64_t bytes) const {
  ASSIGN_OR_RETURN(const int64_t used, Used());
  return WriteRecordFile(file_, {{"format", kQuotaFormat}, {"bytes", used + bytes}});
}

}  // namespace anelmd
