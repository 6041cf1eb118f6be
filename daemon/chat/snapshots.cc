#include "daemon/chat/snapshots.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "daemon/base/out_of_memory.h"
#include "daemon/base/version.h"

namespace anelmd {
namespace {

// Copying this much holds an engine up for a few milliseconds.
constexpr int64_t kChunkBytes = 4 * kMiB;
constexpr int kFirstChunkTokens = 16;

// A cache that lacks no more than this is as quick to compute.
constexpr int kShortTail = 32;

constexpr absl::Duration kTimeToFinish = absl::Seconds(5);

int CommonPrefix(std::span<const TokenId> a, std::span<const TokenId> b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Snapshots>> Snapshots::Start(const std::filesystem::path& folder,
                                                            int64_t budget_bytes,
                                                            const std::set<std::string>& sessions) {
  std::unique_ptr<Snapshots> snapshots(new Snapshots(folder, budget_bytes, sessions));
  ASSIGN_OR_RETURN(snapshots->thread_,
                   Thread::Start("anelm-snapshot", [self = snapshots.get()] { self->Loop(); }));
  return snapshots;
}

Snapshots::~Snapshots() {
  const auto done = [this] { return orders_.empty() && writing_.empty(); };
  const absl::MutexLock lock(&mutex_);
  mutex_.AwaitWithTimeout(absl::Condition(&done), kTimeToFinish);
  stop_.Cancel();
}

std::string Snapshots::Fingerprint(const Route& route) {
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}", Version(), route.backend().name,
                     route.backend().weights, route.placement().form, route.placement().simulated,
                     route.model().identity);
}

void Snapshots::Save(Order order) {
  if (!folder_.enabled()) return;
  const absl::MutexLock lock(&mutex_);
  const auto earlier = std::ranges::find(orders_, order.session, &Order::session);
  if (earlier == orders_.end()) {
    orders_.push_back(std::move(order));
  } else {
    std::swap(*earlier, order);
  }
}

void Snapshots::Remove(const std::string& session) {
  const auto elsewhere = [&] { return writing_ != session; };
  {
    const absl::MutexLock lock(&mutex_);
    std::erase_if(orders_, [&](const Order& order) { return order.session == session; });
    mutex_.Await(absl::Condition(&elsewhere));
  }
  folder_.Remove(session);
}

void Snapshots::Flush() {
  const auto done = [this] { return orders_.empty() && writing_.empty(); };
  const absl::MutexLock lock(&mutex_, absl::Condition(&done));
}

void Snapshots::Loop() {
  const auto news = [this] { return !orders_.empty() || stop_.cancelled(); };
  for (;;) {
    Order order;
    {
      const absl::MutexLock lock(&mutex_);
      writing_.clear();
      mutex_.Await(absl::Condition(&news));
      if (stop_.cancelled()) return;
      order = std::move(orders_.front());
      orders_.pop_front();
      writing_ = order.session;
    }
    const absl::Status written = CatchOutOfMemory([&] { return Write(order); });
    if (!written.ok() && ReasonOf(written) != Reason::kCancelled) {
      spdlog::warn("session {} has no whole snapshot: {}", order.session, MessageOf(written));
    }
  }
}

absl::Status Snapshots::Write(const Order& order) {
  RETURN_IF_ERROR(order.ended->Check());
  ASSIGN_OR_RETURN(SnapshotFile file, folder_.FindOrCreate(order.session, order.fingerprint));
  RETURN_IF_ERROR(file.KeepPrefixOf(order.tokens));
  folder_.Reserve(order.session, file.bytes());

  Engine& engine = *order.engine;
  const int cached = CommonPrefix(engine.TokensOf(*order.context), order.tokens);
  for (int begin = 0; (begin = static_cast<int>(file.tokens().size())) < cached;) {
    RETURN_IF_ERROR(order.ended->Check());
    RETURN_IF_ERROR(stop_.Check());
    const int64_t most = begin == 0 ? kFirstChunkTokens : 1 + kChunkBytes * begin / file.bytes();
    const auto end = static_cast<size_t>(std::min<int64_t>(cached, begin + most));
    ASSIGN_OR_RETURN(const KvChunk chunk,
                     engine.Export(*order.context, std::span(order.tokens).first(end), begin));
    // A part of a cache that is too large still saves its share of the time.
    if (!folder_.Reserve(order.session, file.bytes() + SnapshotFile::BytesFor(chunk))) break;
    RETURN_IF_ERROR(file.Append(chunk));
  }
  return absl::OkStatus();
}

void Snapshots::Restore(const SessionInfo& session, const Route& route,
                        std::span<const TokenId> tokens, const Cancellation& cancellation,
                        bool optional) {
  const int held = route.context()->length();
  if (!folder_.enabled() || (held > 0 && std::ssize(tokens) - held <= kShortTail)) return;
  for (const std::string& id : {session.persistent ? session.id : "", session.forked_from}) {
    if (id.empty()) continue;
    const std::optional<SnapshotFile> file = folder_.Find(id, Fingerprint(route));
    if (!file) continue;
    const absl::Status read = Read(*file, route, tokens, cancellation, optional);
    const Reason reason = ReasonOf(read);
    if (read.ok() || reason == Reason::kCancelled || reason == Reason::kOutOfMemory) continue;
    spdlog::warn("dropping the snapshot of session {}: {}", id, MessageOf(read));
    folder_.Remove(id);
  }
}

absl::Status Snapshots::Read(const SnapshotFile& file, const Route& route,
                             std::span<const TokenId> tokens, const Cancellation& cancellation,
                             bool optional) {
  const int stored = CommonPrefix(file.tokens(), tokens);
  if (stored == 0) return absl::OkStatus();
  Context& context = *route.context();
  for (int held = route.engine().Reuse(context, route.sponsor(), tokens); held < stored;) {
    RETURN_IF_ERROR(cancellation.Check());
    std::vector<KvChunk> chunks;
    for (int64_t bytes = 0; held < stored && bytes < kChunkBytes / 2;) {
      ASSIGN_OR_RETURN(KvChunk chunk, file.Read(held));
      held = chunk.end();
      bytes += std::ssize(chunk.data);
      chunks.push_back(std::move(chunk));
    }
    // The last may run past the context, as after the KV budget was lowered.
    if (held > route.backend().context) return absl::OkStatus();
    RETURN_IF_ERROR(
        route.engine().Import(context, tokens.first(chunks.front().begin), chunks, optional));
  }
  return absl::OkStatus();
}

}  // namespace anelmd
