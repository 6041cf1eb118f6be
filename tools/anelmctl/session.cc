#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/conversation.h"
#include "tools/anelmctl/default_model.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

std::string Ago(std::chrono::system_clock::time_point time) {
  return FormatSpan(std::chrono::system_clock::now() - time) + " ago";
}

// The cache may also hold the start of the next turn, which is no part of the session yet.
int32_t CachedTokens(const anelm::SessionInfo& session) {
  return std::min(session.cached_tokens, session.token_count);
}

std::string Transcript(const std::vector<anelm::Message>& messages) {
  std::string out;
  for (const anelm::Message& message : messages) {
    if (!message.reasoning.empty()) out += fmt::format("\n[reasoning]\n{}\n", message.reasoning);
    out += fmt::format("\n[{}] {}\n", NameOf(message.role), message.id);
    if (!message.text.empty()) out += message.text + '\n';
    for (const anelm::ToolCall& call : message.tool_calls) {
      out += fmt::format("calls {} with {}\n", call.name, call.arguments_json);
    }
  }
  return out;
}

}  // namespace

int CreateSession(const Arguments& arguments, const anelm::Client& client, Console& console) {
  RequireModel(client, arguments.model, "anelmctl session create MODEL");
  const anelm::Session session =
      client.CreateSession(arguments.model, NewSession(arguments, arguments.new_name, console));
  console.PrintLine(console.json() ? ToJson(session.Get()).Dump() : session.id());
  return 0;
}

int ListSessions(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const std::vector<anelm::SessionInfo> sessions = client.ListSessions({.all_apps = arguments.all});
  if (console.json()) {
    Json array = Json::Array();
    for (const anelm::SessionInfo& session : sessions) array.Append(SummaryJson(session));
    console.PrintLine(Json::Object({{"sessions", array}}).Dump());
    return 0;
  }
  if (sessions.empty()) {
    console.Note(arguments.all ? "No sessions." : "No sessions. --all-apps includes other apps'.");
    return 0;
  }
  Rows rows = {{"NAME", "ID", "MODEL", "KIND", "PERSISTENT", "TOKENS", "CACHED", "UPDATED"}};
  if (arguments.all) rows.back().emplace_back("APP");
  for (const anelm::SessionInfo& session : sessions) {
    rows.push_back({OrDash(session.name), session.id, session.model,
                    std::string(NameOf(session.kind)), session.persistent ? "yes" : "no",
                    std::to_string(session.token_count), std::to_string(CachedTokens(session)),
                    session.busy ? "busy" : Ago(session.update_time)});
    if (arguments.all) rows.back().push_back(session.app);
  }
  console.Print(Table(rows));
  return 0;
}

int ShowSession(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const anelm::SessionInfo session = client.OpenSession(arguments.session.value()).Get();
  if (console.json()) {
    console.PrintLine(ToJson(session).Dump());
    return 0;
  }
  Rows rows = {
      {"name", OrDash(session.name)},
      {"id", session.id},
      {"app", session.app},
      {"model", session.model +
                    (session.model_revision.empty() ? "" : ", revision " + session.model_revision)},
      {"kind", std::string(NameOf(session.kind))},
      {"persistent", session.persistent ? "yes" : "no (ends when idle, or with the daemon)"},
      {"overflow", std::string(NameOf(session.overflow))},
      {"tokens", fmt::format("{} ({} cached)", session.token_count, CachedTokens(session))},
      {"created", Ago(session.create_time)},
      {"updated", Ago(session.update_time) + (session.busy ? ", and now in a turn" : "")},
  };
  if (!session.cache_scope.empty()) rows.push_back({"cache scope", session.cache_scope});
  console.Print(Table(rows));
  console.Print(Transcript(session.messages));
  if (!session.token_ids.empty()) {
    console.PrintLine('\n' + client.Detokenize(session.model, session.token_ids));
  }
  return 0;
}

int RemoveSessions(const Arguments& arguments, const anelm::Client& client, Console& console) {
  // Finds them all first, so that a mistyped name deletes nothing.
  std::map<std::string, anelm::Session> sessions;
  for (const std::string& name : arguments.words) {
    const anelm::Session session = client.OpenSession(name);
    sessions.emplace(session.id(), session);
  }
  std::vector<std::string> deleted;
  for (const auto& [id, session] : sessions) {
    session.Delete();
    deleted.push_back(id);
  }
  if (console.json()) console.PrintLine(Json::Object({{"deleted", deleted}}).Dump());
  return 0;
}

}  // namespace anelmctl
