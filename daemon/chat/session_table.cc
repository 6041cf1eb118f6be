#include "daemon/chat/session_table.h"

#include <algorithm>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "daemon/base/out_of_memory.h"
#include "daemon/chat/transcript_edits.h"

namespace anelmd {
namespace {

constexpr std::string_view kIdPrefix = "ses_";
constexpr size_t kMaxNameBytes = 128;

std::string NewId() {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", kIdPrefix, random(), random(), random());
}

absl::Status CheckName(std::string_view name) {
  const auto control = [](unsigned char c) { return c < ' ' || c == 0x7F; };
  if (name.size() <= kMaxNameBytes && !name.starts_with(kIdPrefix) &&
      std::ranges::none_of(name, control)) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidRequest,
               "that is not a session name; use at most {} bytes, with no control character, and "
               "do not start with '{}', which marks ids",
               kMaxNameBytes, kIdPrefix);
}

absl::Condition Settled(SessionEntry& entry) {
  return {+[](SessionEntry* one) { return !one->at_store; }, &entry};
}

// For a session whose transcript is new.
void Stamp(SessionInfo& session, WallTime now) {
  session.updated = std::chrono::floor<std::chrono::microseconds>(now);  // as it is stored
  session.message_count = static_cast<int>(session.transcript->messages.size());
  session.token_count = session.transcript->token_count;
  session.text_bytes = BytesOf(*session.transcript);
}

}  // namespace

SessionTable::SessionTable(const Limits& limits, SessionStore& store, std::function<WallTime()> now)
    : store_(store), now_(std::move(now)), index_(limits) {}

absl::Status SessionTable::Load() {
  absl::StatusOr<std::vector<SessionRecord>> records = store_.List();
  const absl::MutexLock lock(&mutex_);
  load_failure_ = records.status();
  RETURN_IF_ERROR(load_failure_);
  for (SessionRecord& record : *records) {
    index_.Add(std::make_shared<SessionEntry>(SessionEntry{{std::move(record)}, now_()}));
  }
  return absl::OkStatus();
}

SessionTable::Found SessionTable::Find(const Caller& caller, std::string_view session) {
  if (session.empty()) {
    return Error(Reason::kInvalidRequest, "no session is named; give its id or its name");
  }
  index_.Expire(now_());
  if (auto entry = index_.Find(caller, session)) return entry;
  if (const auto namesake = index_.FindNamesake(caller.uid, session)) {
    return Error(Reason::kSessionNotFound,
                 "session '{}' belongs to the app '{}', not to '{}'; name it by its id, {}",
                 session, namesake->info.owner.app, caller.app, namesake->info.id);
  }
  RETURN_IF_ERROR(WithContext(load_failure_, "if that session is persistent, it cannot be read"));
  return Error(Reason::kSessionNotFound,
               "there is no session '{}'; unless persistent, sessions end when they are long idle "
               "or the daemon stops, so create it, as with `anelmctl session create MODEL --name "
               "NAME --persist`",
               session);
}

SessionTable::Found SessionTable::FindSettled(const Caller& caller, std::string_view session) {
  for (;;) {
    ASSIGN_OR_RETURN(auto entry, Find(caller, session));
    if (!entry->at_store) return entry;
    mutex_.Await(Settled(*entry));
  }
}

SessionTable::Found SessionTable::FindWhole(const Caller& caller, std::string_view session) {
  ASSIGN_OR_RETURN(auto entry, FindSettled(caller, session));
  if (entry->info.transcript != nullptr) return entry;
  SessionInfo whole = entry->info;
  RETURN_IF_ERROR(UseStore(*entry, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(Transcript transcript, store_.Read(whole.id));
    whole.transcript = std::make_shared<const Transcript>(std::move(transcript));
    return absl::OkStatus();
  }));
  entry->last_used = now_();
  index_.Update(*entry, std::move(whole));
  return entry;
}

absl::Status SessionTable::UseStore(SessionEntry& entry, const std::function<absl::Status()>& use) {
  if (!entry.info.persistent) return absl::OkStatus();
  entry.at_store = true;
  mutex_.Unlock();
  const absl::Cleanup relock = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    mutex_.Lock();
    entry.at_store = false;
  };
  return CatchOutOfMemory(use);
}

absl::StatusOr<SessionInfo> SessionTable::Create(SessionInfo draft) {
  RETURN_IF_ERROR(CheckName(draft.name));
  draft.id = NewId();
  draft.owner.admin = false;
  Stamp(draft, now_());
  draft.created = draft.updated;
  const auto entry = std::make_shared<SessionEntry>(SessionEntry{draft, draft.created});

  const absl::MutexLock lock(&mutex_);
  // Its name may be taken by one that could not be read.
  if (draft.persistent) RETURN_IF_ERROR(load_failure_);
  index_.Expire(now_());
  RETURN_IF_ERROR(index_.CheckMayAdd(draft));
  index_.Add(entry);
  absl::Status saved =
      UseStore(*entry, [&] { return store_.Save(draft, nullptr, *draft.transcript); });
  if (saved.ok()) return entry->Now();
  index_.Remove(*entry);
  return saved;
}

absl::StatusOr<SessionInfo> SessionTable::Get(const Caller& caller, std::string_view session) {
  const absl::MutexLock lock(&mutex_);
  ASSIGN_OR_RETURN(const auto entry, FindWhole(caller, session));
  return entry->Now();
}

std::vector<SessionInfo> SessionTable::List(const Caller& caller, bool all_apps) {
  std::vector<SessionInfo> sessions;
  const absl::MutexLock lock(&mutex_);
  index_.Expire(now_());
  for (const SessionEntry* entry : index_.All()) {
    const Caller& owner = entry->info.owner;
    if (owner.uid != caller.uid || (!all_apps && owner.app != caller.app)) continue;
    sessions.emplace_back(entry->Now()).transcript = nullptr;
  }
  return sessions;
}

SessionTable::Census SessionTable::Count() {
  const absl::MutexLock lock(&mutex_);
  index_.Expire(now_());
  return index_.census();
}

std::set<std::string> SessionTable::Ids() {
  std::set<std::string> ids;
  const absl::MutexLock lock(&mutex_);
  for (const SessionEntry* entry : index_.All()) ids.insert(entry->info.id);
  return ids;
}

absl::StatusOr<std::string> SessionTable::Delete(const Caller& caller, std::string_view session) {
  const absl::MutexLock lock(&mutex_);
  ASSIGN_OR_RETURN(const auto entry, FindSettled(caller, session));
  std::string id = entry->info.id;
  RETURN_IF_ERROR(UseStore(*entry, [&] { return store_.Delete(id); }));
  if (entry->turn != nullptr) entry->turn->cancellation.Cancel();
  index_.Remove(*entry);
  return id;
}

absl::StatusOr<bool> SessionTable::Interrupt(const Caller& caller, std::string_view session) {
  const absl::MutexLock lock(&mutex_);
  ASSIGN_OR_RETURN(const auto entry, Find(caller, session));
  if (!entry->busy()) return false;
  entry->turn->interruption.Cancel();
  return true;
}

absl::Status SessionTable::CheckRoomForText(const Caller& caller) {
  const absl::MutexLock lock(&mutex_);
  return index_.CheckRoomForText(caller.uid);
}

absl::StatusOr<std::unique_ptr<SessionTable::Turn>> SessionTable::BeginTurn(
    const Caller& caller, std::string_view session, const Cancellation& call) {
  const absl::MutexLock lock(&mutex_);
  ASSIGN_OR_RETURN(const auto entry, FindWhole(caller, session));
  if (entry->busy()) {
    return Error(Reason::kSessionBusy,
                 "session '{}' is in the middle of a turn; wait for it, or interrupt it", session);
  }
  entry->turn = std::make_shared<TurnSignals>();
  return std::unique_ptr<Turn>(new Turn(*this, entry, call));
}

SessionTable::Turn::Turn(SessionTable& table, std::shared_ptr<SessionEntry> entry,
                         const Cancellation& call)
    : table_(table),
      entry_(std::move(entry)),
      signals_(entry_->turn),
      session_(entry_->Now()),
      follow_call_(call, [this] { signals_->cancellation.Cancel(); }) {
  session_.busy = false;
}

SessionTable::Turn::~Turn() {
  const absl::MutexLock lock(&table_.mutex_);
  entry_->last_used = table_.now_();
  if (entry_->turn == signals_) entry_->turn = nullptr;
}

void SessionTable::Turn::KeepCache(const KvCache& cache) {
  session_.cache = cache;
  const absl::MutexLock lock(&table_.mutex_);
  if (entry_->turn == signals_) entry_->info.cache = cache;
}

absl::Status SessionTable::Turn::Commit(Transcript transcript) {
  SessionInfo next = session_;
  next.transcript = std::make_shared<const Transcript>(std::move(transcript));
  Stamp(next, table_.now_());
  const absl::MutexLock lock(&table_.mutex_);
  // A deletion may be under way, which cancels this turn if it succeeds.
  table_.mutex_.Await(Settled(*entry_));
  RETURN_IF_ERROR(cancellation().Check());
  RETURN_IF_ERROR(table_.UseStore(*entry_, [&] {
    return table_.store_.Save(next, session_.transcript.get(), *next.transcript);
  }));
  table_.index_.Update(*entry_, next);
  session_ = std::move(next);
  return absl::OkStatus();
}

}  // namespace anelmd
