#include "daemon/hub/record.h"

#include <sys/stat.h>

#include <cerrno>
#include <limits>

#include "daemon/base/files.h"

namespace anelmd {
namespace {

constexpr int64_t kMaxRecordBytes = 16 * kMiB;

absl::Status MakePrivateFolders(const std::filesystem::path& folder) {
  if (std::error_code error; folder.empty() || std::filesystem::is_directory(folder, error)) {
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(MakePrivateFolders(folder.parent_path()));
  if (mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST) return absl::OkStatus();
  return FileError("create", folder, errno);
}

}  // namespace

absl::StatusOr<Record> ParseRecord(std::string_view text, int format) {
  Record record = Record::parse(WithoutByteOrderMark(text), nullptr, /*allow_exceptions=*/false);
  const int64_t found =
      RecordReader(record).Count("format", std::numeric_limits<int>::max()).value_or(0);
  if (found == format) return absl::StatusOr<Record>(absl::in_place, std::move(record));
  if (found < format) return Error(Reason::kStoreCorrupt, "is damaged");
  return Error(Reason::kStoreCorrupt, "is from a newer anelm (format {}, and this one reads {})",
               found, format);
}

const Record* RecordReader::Find(const char* key, Record::value_t kind) {
  const auto found = object_.find(key);
  if (found == object_.end()) return nullptr;
  if (found->type() == kind) return &*found;
  ok_ = false;
  return nullptr;
}

std::string RecordReader::Text(const char* key) {
  const Record* value = Find(key, Record::value_t::string);
  return value == nullptr ? "" : value->get<std::string>();
}

bool RecordReader::Flag(const char* key) {
  const Record* value = Find(key, Record::value_t::boolean);
  return value != nullptr && value->get<bool>();
}

std::optional<int64_t> RecordReader::Count(const char* key, int64_t most) {
  const Record* value = Find(key, Record::value_t::number_unsigned);
  if (value == nullptr) return std::nullopt;
  if (value->get<uint64_t>() <= static_cast<uint64_t>(most)) return value->get<int64_t>();
  ok_ = false;
  return std::nullopt;
}

ModelOptions RecordReader::Options() {
  const auto backend = ParseBackendOption(Text("backend"));
  const auto weights = ParseWeightsOption(Text("weights"));
  if (!backend.ok() || !weights.ok()) {
    ok_ = false;
    return {};
  }
  ModelOptions options{
      .backend = *backend, .weights = *weights, .draft_model = Text("draft_model")};
  options.context_tokens =
      static_cast<int>(Count("context_tokens", std::numeric_limits<int>::max()).value_or(0));
  if (const auto ms = Count("keep_alive_ms", std::chrono::milliseconds(kMaxKeepAlive).count())) {
    options.keep_alive = std::chrono::milliseconds(*ms);
  }
  return options;
}

void AddOptions(const ModelOptions& options, Record& object) {
  if (options.backend) object["backend"] = std::string(OptionName(options.backend));
  if (options.weights) object["weights"] = std::string(OptionName(options.weights));
  if (options.context_tokens > 0) object["context_tokens"] = options.context_tokens;
  if (options.keep_alive) object["keep_alive_ms"] = options.keep_alive->count();
  if (!options.draft_model.empty()) object["draft_model"] = options.draft_model;
}

absl::StatusOr<std::optional<Record>> ReadRecordFile(const std::filesystem::path& path, int format,
                                                     std::string_view remedy) {
  if (std::error_code error; std::filesystem::symlink_status(path, error).type() ==
                             std::filesystem::file_type::not_found) {
    return std::optional<Record>();
  }
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxRecordBytes));
  absl::StatusOr<Record> record = ParseRecord(text, format);
  if (record.ok()) return std::optional<Record>(std::in_place, *std::move(record));
  return Error(Reason::kStoreCorrupt, "{} {}; {}", path.string(), MessageOf(record.status()),
               remedy);
}

absl::Status WriteRecordFile(const std::filesystem::path& path, const Record& record) {
  RETURN_IF_ERROR(MakePrivateFolders(path.parent_path()));
  return WriteFileAtomically(
      path, record.dump(2, ' ', /*ensure_ascii=*/false, Record::error_handler_t::replace) + '\n');
}

}  // namespace anelmd
