#include "tools/anelmctl/conversation.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tools/anelmctl/default_model.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/reply_request.h"
#include "tools/anelmctl/tool_calls.h"

namespace anelmctl {
namespace {

using anelm::Reason;

std::vector<anelm::Message> OpeningOf(const anelm::SessionInfo& session) {
  const auto first_turn =
      std::find_if(session.messages.begin(), session.messages.end(),
                   [](const auto& m) { return m.role != anelm::Role::kSystem; });
  return {session.messages.begin(), first_turn};
}

// The flag that asks for something else than the session has; empty if there is none.
std::string_view ContraryFlag(const Arguments& arguments, const anelm::SessionOptions& wanted,
                              const anelm::SessionInfo& session) {
  const std::vector<anelm::Message> opening = OpeningOf(session);
  const std::string& scope = arguments.generate.cache_scope;
  if (arguments.system && (opening.empty() || opening[0].text != *arguments.system))
    return "--system";
  if (arguments.tools_file && wanted.options.tools != session.options.tools) return "--tools";
  if (arguments.overflow && arguments.overflow != session.overflow) return "--overflow";
  if (!scope.empty() && scope != session.cache_scope) return "--cache-scope";
  return "";
}

}  // namespace

anelm::SessionOptions NewSession(const Arguments& arguments, const std::string& name,
                                 Console& console) {
  anelm::Chat chat = OpeningChat(arguments, console).chat;
  if (arguments.no_think) DisableThinking(chat.options);
  return {.name = name,
          .kind = arguments.token_session ? anelm::SessionKind::kTokens : anelm::SessionKind::kChat,
          .messages = std::move(chat.messages),
          .options = std::move(chat.options),
          .persistent = arguments.persist,
          .overflow = arguments.overflow.value_or(anelm::Overflow::kError),
          .cache_scope = arguments.generate.cache_scope};
}

Conversation::Conversation(const Arguments& arguments, const anelm::Client& client,
                           Console& console)
    : client_(client),
      model_(arguments.model),
      beginning_(NewSession(arguments, arguments.session.value_or(""), console)) {
  if (temporary_ && arguments.persist) throw UsageError("--persist needs a name for --session");
  if (!temporary_ && Resume(arguments, console)) return;
  RequireModel(client, model_,
               temporary_ ? "anelmctl chat MODEL" : "anelmctl chat MODEL --session NEW-NAME");
  Open({});
}

Conversation::~Conversation() {
  try {
    if (session_ && temporary_) session_->Delete({.timeout = kPatience});
  } catch (const anelm::Error&) {  // NOLINT(bugprone-empty-catch): it expires by itself.
  }
}

anelm::Session Conversation::Open(const anelm::CallOptions& call) {
  if (!session_) session_ = client_.CreateSession(model_, beginning_, call);
  return *session_;
}

std::vector<anelm::ToolCall> Conversation::Awaited(const anelm::CallOptions& call) {
  if (!session_ || beginning_.options.tools.empty()) return {};
  return AwaitedCalls(session_->Get(call).messages);
}

bool Conversation::Undo(const anelm::CallOptions& call) {
  const anelm::Session session = Open(call);
  if (session.kind() == anelm::SessionKind::kTokens) {
    throw BadInput("a token session has no turns; `anelmctl session rewind` drops its tokens");
  }
  const std::vector<anelm::Message> messages = session.Get(call).messages;
  const auto from_user = [](const anelm::Message& m) { return m.role == anelm::Role::kUser; };
  if (std::none_of(messages.begin(), messages.end(), from_user)) return false;
  session.Rewind(anelm::TurnsBack{}, call);
  return true;
}

void Conversation::Clear(const anelm::CallOptions& call) {
  try {
    const anelm::Session session = Open(call);
    session.Rewind(anelm::AtLength{static_cast<int32_t>(OpeningOf(session.Get(call)).size())},
                   call);
  } catch (const anelm::Error& error) {
    if (error.reason() != Reason::kSessionNotFound) throw;
    Lose();
    Open(call);
  }
}

bool Conversation::Resume(const Arguments& arguments, Console& console) {
  try {
    session_ = client_.OpenSession(beginning_.name, model_);
  } catch (const anelm::Error& error) {
    if (error.reason() != Reason::kSessionNotFound) throw;
    return false;
  }
  anelm::SessionInfo info = session_->Get();
  const std::string name = OneLine(beginning_.name);
  if (const std::string_view flag = ContraryFlag(arguments, beginning_, info); !flag.empty()) {
    throw BadInput(fmt::format(
        "session '{}' did not begin with this {}; leave the flag out, or choose another name", name,
        flag));
  }
  if (arguments.persist && !info.persistent) {
    throw BadInput(
        fmt::format("session '{}' is not persistent; leave --persist out, or make a copy "
                    "that is with `anelmctl session fork --persist`",
                    name));
  }
  console.Note(fmt::format("Resuming '{}' ({}).", name, Counted(info.token_count, "token")));
  info.options.time.reset();
  beginning_ = {info.name,       info.kind,     OpeningOf(info), info.options,
                info.persistent, info.overflow, info.cache_scope};
  model_ = info.model;
  return true;
}

}  // namespace anelmctl
