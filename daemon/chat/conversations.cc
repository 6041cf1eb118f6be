#include "daemon/chat/conversations.h"

#include <spdlog/spdlog.h>

namespace anelmd {

Conversations::Conversations(const Settings& settings, std::function<WallTime()> now)
    : limits_(settings.limits),
      store_(settings.state_dir / "sessions.db"),
      sessions_(limits_, store_, std::move(now)) {}

absl::StatusOr<std::unique_ptr<Conversations>> Conversations::Open(const Settings& settings,
                                                                   Catalog& catalog, Loader& loader,
                                                                   std::function<WallTime()> now) {
  std::unique_ptr<Conversations> all(new Conversations(settings, std::move(now)));
  const absl::Status loaded = all->sessions_.Load();
  if (ReasonOf(loaded) == Reason::kStoreCorrupt) {
    spdlog::error("no session can be persistent: {}", MessageOf(loaded));
  } else {
    RETURN_IF_ERROR(loaded);
  }
  ASSIGN_OR_RETURN(all->snapshots_,
                   Snapshots::Start(settings.state_dir / "snapshots", settings.snapshot_disk_bytes,
                                    all->sessions_.Ids()));
  const ChatParts parts{all->limits_,     catalog,
                        loader,           all->sessions_,
                        *all->snapshots_, all->lookahead_.emplace(*all->snapshots_)};
  all->embedder_.emplace(parts);
  all->editor_.emplace(parts);
  all->generator_.emplace(parts);
  return all;
}

}  // namespace anelmd
