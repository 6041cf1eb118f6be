#include "daemon/store/schema.h"

namespace anelmd {
namespace {

constexpr int64_t kApplicationId = 0x616E6C6D;  // "anlm"

// macOS's fsync() stops at the drive's cache, hence `fullfsync`.
constexpr char kConnectionSettings[] = R"(
  PRAGMA journal_mode = WAL;
  PRAGMA journal_size_limit = 4194304;
  PRAGMA synchronous = FULL;
  PRAGMA fullfsync = ON;
  PRAGMA secure_delete = ON;
  PRAGMA foreign_keys = ON;
)";

// Times are microseconds since 1970. Lists of ids have a space after each.
constexpr char kTables[] = R"(
  CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    uid INTEGER NOT NULL,
    app TEXT NOT NULL,
    executable TEXT NOT NULL,
    kind INTEGER NOT NULL,
    overflow INTEGER NOT NULL,
    cache_scope TEXT NOT NULL,
    model TEXT NOT NULL,
    model_as_named TEXT NOT NULL,
    model_revision TEXT NOT NULL,
    model_pin TEXT NOT NULL,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL DEFAULT 0,
    message_count INTEGER NOT NULL DEFAULT 0,
    token_count INTEGER NOT NULL DEFAULT 0,
    text_bytes INTEGER NOT NULL DEFAULT 0,
    messages_added INTEGER NOT NULL DEFAULT 0,
    template_time INTEGER NOT NULL,  -- in seconds
    template_variables TEXT NOT NULL,
    tokens BLOB NOT NULL DEFAULT x''
  );
  CREATE TABLE tools (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (session, position)
  );
  CREATE TABLE messages (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    id TEXT NOT NULL,
    role TEXT NOT NULL,
    name TEXT NOT NULL,
    tool_call_id TEXT NOT NULL,
    generated INTEGER NOT NULL,
    PRIMARY KEY (session, position)
  );
  CREATE TABLE parts (
    session TEXT NOT NULL,
    message INTEGER NOT NULL,
    position INTEGER NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,  -- of a tool call, its arguments
    call_id TEXT NOT NULL,
    tool TEXT NOT NULL,
    PRIMARY KEY (session, message, position),
    FOREIGN KEY (session, message) REFERENCES messages ON DELETE CASCADE
  );
  CREATE TABLE receipts (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    request_id TEXT NOT NULL,
    input_digest INTEGER NOT NULL,
    message_ids TEXT NOT NULL,
    dropped_message_ids TEXT NOT NULL,
    length_after INTEGER NOT NULL,
    text TEXT NOT NULL,
    reasoning TEXT NOT NULL,
    tokens BLOB NOT NULL,
    finish_reason INTEGER NOT NULL,
    stop TEXT NOT NULL,
    context_full INTEGER NOT NULL,
    prompt_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    seed INTEGER NOT NULL,
    backend TEXT NOT NULL,
    reasoning_tokens INTEGER NOT NULL,
    PRIMARY KEY (session, request_id)
  );
)";

absl::StatusOr<int64_t> ReadNumber(Database& database, const char* sql) {
  int64_t number = 0;
  RETURN_IF_ERROR(database.Run(sql, {}, [&](Database::Row& row) {
    number = row.Integer();
    return absl::OkStatus();
  }));
  return number;
}

}  // namespace

absl::Status PrepareSchema(Database& database) {
  ASSIGN_OR_RETURN(const int64_t owner, ReadNumber(database, "PRAGMA application_id"));
  ASSIGN_OR_RETURN(const int64_t version, ReadNumber(database, "PRAGMA user_version"));
  ASSIGN_OR_RETURN(const int64_t tables,
                   ReadNumber(database, "SELECT count(*) FROM sqlite_master"));
  if (tables > 0 && owner != kApplicationId) return database.Damaged("it is not anelm's");
  if (version > kSchemaVersion) {
    return Error(Reason::kIoFailed,
                 "the stored sessions are in format {}, from a later anelm, and this one reads up "
                 "to {}; upgrade anelm, or give another --state-dir",
                 version, kSchemaVersion);
  }
  // It must precede the journal's mode. Set again, it would write to a file that may be damaged.
  if (tables == 0) RETURN_IF_ERROR(database.RunScript("PRAGMA auto_vacuum = FULL"));
  RETURN_IF_ERROR(database.RunScript(kConnectionSettings));
  if (tables > 0) return absl::OkStatus();
  const std::string script = fmt::format("{} PRAGMA application_id = {}; PRAGMA user_version = {}",
                                         kTables, kApplicationId, kSchemaVersion);
  return database.Transact([&] { return database.RunScript(script.c_str()); });
}

}  // namespace anelmd
