#include "daemon/store/state_format.h"

#include <charconv>
#include <string>
#include <string_view>
#include <system_error>

#include "daemon/base/files.h"
#include "daemon/base/units.h"

namespace anelmd {

absl::Status ClaimStateFolder(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "format";
  if (std::error_code error; !std::filesystem::exists(file, error) && !error) {
    // A full disk must not stop the daemon, and no mark means the first format.
    WriteFileAtomically(file, fmt::format("{}\n", kStateFormat)).IgnoreError();
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::string text, ReadFile(file, kKiB));
  int format = 0;
  std::from_chars(text.data(), text.data() + text.size(), format);
  if (format < 1) {
    return Error(Reason::kStoreCorrupt,
                 "{} is damaged; delete it, unless a later anelm has used this state folder",
                 file.string());
  }
  if (format > kStateFormat) {
    return Error(Reason::kIoFailed,
                 "the state folder {} is in format {}, from a later anelm, and this one reads up "
                 "to {}; upgrade anelm, or give another --state-dir",
                 folder.string(), format, kStateFormat);
  }
  return absl::OkStatus();
}

}  // namespace anelmd
