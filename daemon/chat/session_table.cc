#include "daemon/chat/session_table.h"

#include <algorithm>
#include <random>

#include "daemon/chat/prompts.h"

namespace anelmd {
namespace {

constexpr std::string_view kIdPrefix = "ses_";
constexpr size_t kMaxNameBytes = 128;
constexpr int64_t kMaxTextPerUser = 512 * kMiB;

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

// What a session begins with cannot be changed, so a fault that every turn would meet must show
// now.
absl::Status CheckFirstTurn(const Model& model, const Transcript& transcript) {
  std::vector<Message> messages = transcript.messages;
  if (!transcript.AwaitsReply()) messages.push_back({.parts = {TextPart{"Hello"}}});
  ASSIGN_OR_RETURN(const auto prompt, EncodeChat(model, messages, transcript.options));
  return CheckFits(model, model.spec.context_length, prompt.size(), 1);
}

int64_t BytesOf(const Transcript& transcript) {
  return TextBytes(transcript.messages) + TextBytes(transcript.options) +
         static_cast<int64_t>(transcript.tokens.size() * sizeof(TokenId));
}

}  // namespace

struct SessionTable::Signals {
  Cancellation cancellation, interruption;
};

// Guarded by the table's mutex.
struct SessionTable::Entry {
  SessionInfo info;
  int64_t bytes = 0;
  WallTime last_used;
  KvCache cache;
  std::shared_ptr<Signals> turn;

  [[nodiscard]] bool busy() const { return turn != nullptr && !turn->cancellation.cancelled(); }

  [[nodiscard]] SessionInfo Snapshot() const {
    SessionInfo snapshot = info;
    snapshot.busy = busy();
    snapshot.cached_tokens = cache.context ? cache.context->length() : 0;
    return snapshot;
  }

  static absl::Status CheckRoom(const Entries& entries) {
    int64_t total = 0;
    for (const auto& entry : entries) total += entry->bytes;
    if (total < kMaxTextPerUser) return absl::OkStatus();
    return Error(Reason::kLimitExceeded,
                 "your sessions hold {} of text, and the limit is {}; delete some",
                 FormatBytes(total), FormatBytes(kMaxTextPerUser));
  }
};

SessionTable::SessionTable(const Limits& limits, std::function<WallTime()> now)
    : limits_(limits), now_(std::move(now)) {}

SessionTable::Entries& SessionTable::EntriesOf(const Caller& caller) {
  const WallTime now = now_();
  for (auto& [uid, entries] : by_user_) {
    std::erase_if(entries, [&](const auto& entry) {
      const auto idle = std::chrono::floor<std::chrono::seconds>(now - entry->last_used);
      return entry->turn == nullptr && idle >= limits_.session_idle;
    });
  }
  return by_user_[caller.uid];
}

absl::StatusOr<std::shared_ptr<SessionTable::Entry>> SessionTable::Find(const Caller& caller,
                                                                        std::string_view session) {
  if (session.empty()) {
    return Error(Reason::kInvalidRequest, "no session is named; give its id or its name");
  }
  const SessionInfo* namesake = nullptr;
  for (const auto& entry : EntriesOf(caller)) {
    const SessionInfo& info = entry->info;
    if (info.id == session || (info.name == session && info.owner.app == caller.app)) return entry;
    if (info.name == session) namesake = &info;
  }
  if (namesake != nullptr) {
    return Error(Reason::kSessionNotFound,
                 "session '{}' belongs to the app '{}', not to '{}'; name it by its id, {}",
                 session, namesake->owner.app, caller.app, namesake->id);
  }
  return Error(Reason::kSessionNotFound,
               "there is no session '{}'; sessions end when they are long idle or the daemon "
               "stops, so create it, as with `anelmctl session create MODEL --name NAME`",
               session);
}

absl::StatusOr<SessionInfo> SessionTable::Create(const Caller& caller, NewSession request) {
  RETURN_IF_ERROR(CheckName(request.name));
  const Model& model = *request.model;
  ChatInput& content = request.content;
  if (request.kind == SessionKind::kTokens && (!content.messages.empty() || content.options)) {
    return Error(Reason::kInvalidRequest,
                 "a token session takes no messages or template options; make it a chat session");
  }
  auto transcript = std::make_shared<Transcript>();
  for (Message& message : content.messages) transcript->Add(std::move(message));
  if (request.kind == SessionKind::kChat) {
    transcript->options = AtPresent(content.options.value_or(TemplateOptions{}));
    RETURN_IF_ERROR(CheckFirstTurn(model, *transcript));
  }
  auto entry = std::make_shared<Entry>();
  entry->bytes = BytesOf(*transcript);
  entry->last_used = now_();
  entry->info = {NewId(),       request.name, caller,           request.kind,
                 request.model, transcript,   entry->last_used, entry->last_used};

  const absl::MutexLock lock(&mutex_);
  if (!request.name.empty() && Find(caller, request.name).ok()) {
    return Error(Reason::kSessionExists,
                 "a session named '{}' exists; use it, delete it, or pick another name",
                 request.name);
  }
  Entries& entries = EntriesOf(caller);
  if (std::ssize(entries) >= limits_.sessions_per_user) {
    return Error(Reason::kLimitExceeded,
                 "you have {} sessions, which is the limit; delete some, or raise "
                 "limits.sessions_per_user",
                 entries.size());
  }
  RETURN_IF_ERROR(Entry::CheckRoom(entries));
  entries.push_back(entry);
  return entry->Snapshot();
}

absl::StatusOr<SessionInfo> SessionTable::Get(const Caller& caller, std::string_view session) {
  const absl::MutexLock lock(&mutex_);
  ASSIGN_OR_RETURN(const auto entry, Find(caller, session));
  return entry->Snapshot();
}

std::vector<SessionInfo> SessionTable::List(const Caller& caller, bool all_apps) {
  std::vector<SessionInfo> sessions;
  const absl::MutexLock lock(&mutex_);
  for (const auto& entry : EntriesOf(caller)) {
    if (all_apps || entry->info.owner.app == caller.app) sessions.push_back(entry->Snapshot());
  }
  return sessions;
}

SessionTable::Census SessionTable::Count() {
  Census census;
  const absl::MutexLock lock(&mutex_);
  EntriesOf({});
  for (const auto& [uid, entries] : by_user_) census.in_memory += static_cast<int>(entries.size());
  return census;
}

absl::Status SessionTable::Delete(const Caller& caller, std::string_view session) {
  const absl::MutexLock lock(&mutex_);
  ASSIGN_OR_RETURN(const auto entry, Find(caller, session));
  if (entry->turn != nullptr) entry->turn->cancellation.Cancel();
  std::erase(by_user_[caller.uid], entry);
  return absl::OkStatus();
}

absl::StatusOr<bool> SessionTable::Interrupt(const Caller& caller, std::string_view session) {
  const absl::MutexLock lock(&mutex_);
  ASSIGN_OR_RETURN(const auto entry, Find(caller, session));
  if (!entry->busy()) return false;
  entry->turn->interruption.Cancel();
  return true;
}

absl::StatusOr<std::unique_ptr<SessionTable::Turn>> SessionTable::BeginTurn(
    const Caller& caller, std::string_view session, const Cancellation& call) {
  const absl::MutexLock lock(&mutex_);
  ASSIGN_OR_RETURN(const auto entry, Find(caller, session));
  if (entry->busy()) {
    return Error(Reason::kSessionBusy,
                 "session '{}' is in the middle of a turn; wait for it, or interrupt it", session);
  }
  RETURN_IF_ERROR(Entry::CheckRoom(by_user_[caller.uid]));
  entry->turn = std::make_shared<Signals>();
  return std::unique_ptr<Turn>(
      new Turn(*this, entry, entry->turn, entry->info, entry->cache, call));
}

SessionTable::Turn::Turn(SessionTable& table, std::shared_ptr<Entry> entry,
                         std::shared_ptr<Signals> signals, SessionInfo session, KvCache cache,
                         const Cancellation& call)
    : table_(table),
      entry_(std::move(entry)),
      signals_(std::move(signals)),
      session_(std::move(session)),
      cache_(std::move(cache)),
      follow_call_(call, [this] { signals_->cancellation.Cancel(); }) {}

SessionTable::Turn::~Turn() {
  const absl::MutexLock lock(&table_.mutex_);
  entry_->last_used = table_.now_();
  if (entry_->turn == signals_) entry_->turn = nullptr;
}

const Cancellation& SessionTable::Turn::cancellation() const { return signals_->cancellation; }
const Cancellation& SessionTable::Turn::interruption() const { return signals_->interruption; }

void SessionTable::Turn::KeepCache(const KvCache& cache) {
  cache_ = cache;
  const absl::MutexLock lock(&table_.mutex_);
  if (entry_->turn == signals_) entry_->cache = cache;
}

absl::Status SessionTable::Turn::Commit(Transcript transcript) {
  const int64_t bytes = BytesOf(transcript);
  const auto next = std::make_shared<const Transcript>(std::move(transcript));
  const absl::MutexLock lock(&table_.mutex_);
  RETURN_IF_ERROR(cancellation().Check());
  entry_->info.transcript = next;
  entry_->info.updated = table_.now_();
  entry_->bytes = bytes;
  return absl::OkStatus();
}

}  // namespace anelmd
