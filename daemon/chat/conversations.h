#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "daemon/chat/embedding.h"
#include "daemon/chat/generator.h"
#include "daemon/chat/session_editor.h"
#include "daemon/chat/session_table.h"

namespace anelmd {

// This folder's parts, wired together.
class Conversations {
 public:
  // Reads the list of stored sessions. If that is damaged, it says so in the log and serves without
  // them. The catalog and the loader must outlive it, and no call may be running when it goes.
  static absl::StatusOr<std::unique_ptr<Conversations>> Open(
      const Settings& settings, Catalog& catalog, Loader& loader,
      std::function<WallTime()> now = std::chrono::system_clock::now);

  SessionTable& sessions() { return sessions_; }
  SessionEditor& editor() { return *editor_; }
  Generator& generator() { return *generator_; }
  Embedder& embedder() { return *embedder_; }

  // Blocks until the work that calls have left behind is done.
  void Flush() { lookahead_->Flush(); }

 private:
  Conversations(const Settings& settings, std::function<WallTime()> now);

  const Limits limits_;
  SessionStore store_;
  SessionTable sessions_;
  std::unique_ptr<Snapshots> snapshots_;
  std::optional<Lookahead> lookahead_;
  std::optional<SessionEditor> editor_;
  std::optional<Generator> generator_;
  std::optional<Embedder> embedder_;
};

}  // namespace anelmd
