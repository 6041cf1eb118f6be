#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "tools/anelmctl/commands.h"

namespace anelmctl {

// For calls that a stuck daemon must not prolong.
inline constexpr std::chrono::seconds kPatience(2);

// What the flags of `chat` and `session create` ask for.
anelm::SessionOptions NewSession(const Arguments& arguments, const std::string& name,
                                 Console& console);

// A chat's session, which is created or resumed. One without a name is deleted with this object.
class Conversation {
 public:
  Conversation(const Arguments& arguments, const anelm::Client& client, Console& console);
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;
  ~Conversation();

  // The session, which begins anew after Lose().
  anelm::Session Open(const anelm::CallOptions& call);

  // The tool calls that it ends with, which await their results.
  std::vector<anelm::ToolCall> Awaited(const anelm::CallOptions& call);

  // Drops the last turn. False if there is none.
  bool Undo(const anelm::CallOptions& call);

  // Drops all but the system messages that it began with.
  void Clear(const anelm::CallOptions& call);

  // The daemon no longer has the session.
  void Lose() { session_.reset(); }

 private:
  bool Resume(const Arguments& arguments, Console& console);

  const anelm::Client& client_;
  std::string model_;
  anelm::SessionOptions beginning_;
  const bool temporary_ = beginning_.name.empty();
  std::optional<anelm::Session> session_;
};

}  // namespace anelmctl
