#include "daemon/store/sqlite.h"

#include <sqlite3.h>

#include <bit>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace anelmd {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(TokenId) == 4);

// For someone who is making a backup.
constexpr int kBusyMilliseconds = 5000;

// A null pointer would bind NULL.
int Bind(sqlite3_stmt* statement, int index, const Database::Value& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    return sqlite3_bind_int64(statement, index, *number);
  }
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, index, text->empty() ? "" : text->data(), text->size(),
                               SQLITE_STATIC, SQLITE_UTF8);
  }
  const auto tokens = std::get<std::span<const TokenId>>(value);
  if (tokens.empty()) return sqlite3_bind_zeroblob(statement, index, 0);
  return sqlite3_bind_blob64(statement, index, tokens.data(), tokens.size_bytes(), SQLITE_STATIC);
}

}  // namespace

int64_t Database::Row::Integer() { return sqlite3_column_int64(statement_, column_++); }

std::string Database::Row::Text() {
  const auto* text = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  const size_t size = sqlite3_column_bytes(statement_, column_++);
  return text == nullptr ? std::string() : std::string(text, size);
}

std::vector<TokenId> Database::Row::Tokens() {
  const std::string bytes = Text();
  std::vector<TokenId> tokens(bytes.size() / sizeof(TokenId));
  if (!tokens.empty()) std::memcpy(tokens.data(), bytes.data(), tokens.size() * sizeof(TokenId));
  return tokens;
}

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }

absl::StatusOr<Database> Database::Open(const std::filesystem::path& path) {
  Database database;
  database.path_ = path;
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &connection, SQLITE_OPEN_READWRITE, nullptr);
  database.connection_.reset(connection);
  if (code != SQLITE_OK) return database.Failure(code);
  sqlite3_busy_timeout(connection, kBusyMilliseconds);
  return database;
}

absl::Status Database::RunScript(const char* sql) {
  const int code = sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr);
  return code == SQLITE_OK ? absl::OkStatus() : Failure(code);
}

absl::Status Database::Run(const char* sql, std::initializer_list<Value> values,
                           const std::function<absl::Status(Row&)>& on_row) {
  sqlite3_stmt* statement = nullptr;
  int code = sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr);
  const absl::Cleanup finalize = [statement] { sqlite3_finalize(statement); };
  for (int index = 0; const Value& value : values) {
    if (code == SQLITE_OK) code = Bind(statement, ++index, value);
  }
  if (code != SQLITE_OK) return Failure(code);
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
    Row row(statement);
    if (on_row) RETURN_IF_ERROR(on_row(row));
  }
  return code == SQLITE_DONE ? absl::OkStatus() : Failure(code);
}

absl::Status Database::Transact(const std::function<absl::Status()>& body) {
  RETURN_IF_ERROR(RunScript("BEGIN IMMEDIATE"));
  absl::Cleanup undo = [this] {
    // Some failures have rolled back already.
    if (sqlite3_get_autocommit(connection_.get()) == 0) RunScript("ROLLBACK").IgnoreError();
    // A commit that failed only to sync is whole in the journal, where a restart would find it.
    EmptyJournal();
  };
  RETURN_IF_ERROR(body());
  RETURN_IF_ERROR(RunScript("COMMIT"));
  std::move(undo).Cancel();
  return absl::OkStatus();
}

void Database::EmptyJournal() { RunScript("PRAGMA wal_checkpoint(TRUNCATE)").IgnoreError(); }

absl::Status Database::Damaged(std::string_view cause) const {
  return Error(Reason::kStoreCorrupt,
               "{} is damaged: {}; stop the daemon, and restore the file from a backup or move it "
               "away",
               path_.string(), cause);
}

absl::Status Database::Failure(int code) const {
  const std::string_view cause = sqlite3_errmsg(connection_.get());
  const char* remedy = "check the disk, and that the daemon's user may write there";
  switch (code) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR:  // our statements are sound, so a table is missing
      return Damaged(cause);
    case SQLITE_FULL:
      remedy = "free some space on that disk";
      break;
    case SQLITE_BUSY:
      remedy = "close the other program that has it open";
      break;
    default:
      break;
  }
  return Error(Reason::kIoFailed, "cannot use {}: {}; {}", path_.string(), cause, remedy);
}

}  // namespace anelmd
