#include "daemon/store/session_store.h"

#include <algorithm>

#include "daemon/store/private_files.h"
#include "daemon/store/schema.h"
#include "daemon/store/transcript_rows.h"

namespace anelmd {
namespace {

using Row = Database::Row;
using std::chrono::microseconds;

int64_t Microseconds(WallTime time) {
  return std::chrono::floor<microseconds>(time.time_since_epoch()).count();
}

absl::Status Insert(Database& database, const SessionRecord& record,
                    const TemplateOptions& options) {
  return database.Run(
      "INSERT INTO sessions (id, name, uid, app, executable, kind, overflow, cache_scope, model, "
      "model_as_named, model_revision, model_pin, created, template_time, template_variables) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {record.id, record.name, record.owner.uid, record.owner.app, record.owner.executable,
       static_cast<int64_t>(record.kind), static_cast<int64_t>(record.overflow), record.cache_scope,
       record.model, record.model_as_named, record.model_revision, record.model_pin,
       Microseconds(record.created), options.unix_time, options.variables_json});
}

bool Extends(const Transcript& after, const Transcript& before) {
  return std::ranges::mismatch(before.tokens, after.tokens).in1 == before.tokens.end() &&
         std::ranges::mismatch(before.messages, after.messages, {}, &Message::id, &Message::id)
                 .in1 == before.messages.end();
}

}  // namespace

absl::Status SessionStore::Connect() {
  if (database_) return absl::OkStatus();
  // SQLite gives its journals the mode of this file.
  RETURN_IF_ERROR(OpenPrivateFile(file_).status());
  ASSIGN_OR_RETURN(Database database, Database::Open(file_));
  RETURN_IF_ERROR(PrepareSchema(database));
  database_ = std::move(database);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SessionRecord>> SessionStore::List() {
  std::vector<SessionRecord> records;
  const absl::MutexLock lock(&mutex_);
  if (std::error_code error; !std::filesystem::exists(file_, error) && !error) return records;
  RETURN_IF_ERROR(Connect());
  RETURN_IF_ERROR(database_->Run(
      "SELECT id, name, uid, app, executable, kind, overflow, cache_scope, model, model_as_named, "
      "model_revision, model_pin, created, updated, message_count, token_count, text_bytes "
      "FROM sessions ORDER BY created, rowid",
      {}, [&](Row& row) {
        records.push_back({.id = row.Text(),
                           .name = row.Text(),
                           .owner = {static_cast<uint32_t>(row.Integer()), row.Text(), row.Text()},
                           .kind = static_cast<SessionKind>(row.Integer()),
                           .persistent = true,
                           .overflow = static_cast<Overflow>(row.Integer()),
                           .cache_scope = row.Text(),
                           .model = row.Text(),
                           .model_as_named = row.Text(),
                           .model_revision = row.Text(),
                           .model_pin = row.Text(),
                           .created = WallTime(microseconds(row.Integer())),
                           .updated = WallTime(microseconds(row.Integer())),
                           .message_count = row.Int(),
                           .token_count = row.Int(),
                           .text_bytes = row.Integer()});
        return absl::OkStatus();
      }));
  return records;
}

absl::StatusOr<Transcript> SessionStore::Read(const std::string& id) {
  const absl::MutexLock lock(&mutex_);
  RETURN_IF_ERROR(Connect());
  Transcript transcript;
  std::optional<int64_t> message_count;
  RETURN_IF_ERROR(database_->Run(
      "SELECT message_count, token_count, messages_added, template_time, template_variables, "
      "tokens FROM sessions WHERE id = ?",
      {id}, [&](Row& row) {
        message_count = row.Integer();
        transcript.token_count = row.Int();
        transcript.messages_added = row.Int();
        transcript.options.unix_time = row.Integer();
        transcript.options.variables_json = row.Text();
        transcript.tokens = row.Tokens();
        return absl::OkStatus();
      }));
  if (!message_count) {
    return Error(Reason::kSessionNotFound, "session {} has been deleted; create another", id);
  }
  RETURN_IF_ERROR(ReadLists(*database_, id, transcript));
  if (std::ssize(transcript.messages) != *message_count) {
    return database_->Damaged("a message is missing");
  }
  return transcript;
}

absl::Status SessionStore::Save(const SessionRecord& record, const Transcript* before,
                                const Transcript& after) {
  const absl::MutexLock lock(&mutex_);
  RETURN_IF_ERROR(Connect());
  Database& database = *database_;
  RETURN_IF_ERROR(database.Transact([&]() -> absl::Status {
    if (before == nullptr) RETURN_IF_ERROR(Insert(database, record, after.options));
    RETURN_IF_ERROR(database.Run(
        "UPDATE sessions SET updated = ?, message_count = ?, token_count = ?, text_bytes = ?, "
        "messages_added = ?, tokens = ? WHERE id = ?",
        {Microseconds(record.updated), std::ssize(after.messages), after.token_count,
         record.text_bytes, after.messages_added, after.tokens, record.id}));
    const Transcript nothing;
    return WriteLists(database, record.id, before == nullptr ? nothing : *before, after);
  }));
  // The journal still has the text that was removed.
  if (before != nullptr && !Extends(after, *before)) database.EmptyJournal();
  return absl::OkStatus();
}

absl::Status SessionStore::Delete(const std::string& id) {
  const absl::MutexLock lock(&mutex_);
  RETURN_IF_ERROR(Connect());
  Database& database = *database_;
  RETURN_IF_ERROR(
      database.Transact([&] { return database.Run("DELETE FROM sessions WHERE id = ?", {id}); }));
  database.EmptyJournal();
  return absl::OkStatus();
}

}  // namespace anelmd
