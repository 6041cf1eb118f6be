// The commands that copy or change a session.

#include <fmt/core.h>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

bool HoldsTokens(const anelm::Session& session) {
  return session.kind() == anelm::SessionKind::kTokens;
}

// A token session has no turns, so a count back is of tokens.
anelm::SessionPoint PointIn(const anelm::Session& session, const anelm::SessionPoint& point) {
  const auto* back = std::get_if<anelm::TurnsBack>(&point);
  if (back == nullptr || !HoldsTokens(session)) return point;
  const int32_t held = session.Get().token_count;
  if (back->count > held) {
    throw BadInput(
        fmt::format("the session holds only {}; --keep 0 drops them all", Counted(held, "token")));
  }
  return anelm::AtLength{held - back->count};
}

// The file's messages, or else `model` with the given text and role.
std::vector<anelm::Message> NewMessages(const Arguments& arguments, Console& console,
                                        anelm::Message model) {
  if (arguments.messages_file) {
    // Tools and template variables are fixed when a session is created.
    std::vector<anelm::Message> messages =
        ReadMessagesFile(console, *arguments.messages_file).chat.messages;
    if (messages.empty()) throw BadInput("the file holds no messages; nothing was changed");
    return messages;
  }
  if (arguments.role) model = {.role = *arguments.role};
  model.text = MessageText(console, arguments.text, "the message");
  if (model.text.empty()) {
    throw BadInput(
        "the text is empty, so nothing was changed; give one as an argument or on standard input");
  }
  return {model};
}

anelm::MessageRange ParseRange(const std::string& text) {
  const size_t dots = text.find("..");
  if (dots == std::string::npos) return {text};
  anelm::MessageRange range{text.substr(0, dots), text.substr(dots + 2)};
  if (range.first_id.empty() || range.last_id.empty()) {
    throw UsageError(fmt::format("the range '{}' needs both ends, as in FIRST..LAST", text));
  }
  return range;
}

// An empty message from the speaker of message `id`.
anelm::Message SameSpeaker(const anelm::Session& session, const std::string& id) {
  for (const anelm::Message& message : session.Get().messages) {
    if (message.id != id) continue;
    return {.role = message.role, .name = message.name, .tool_call_id = message.tool_call_id};
  }
  return {};
}

std::string Holding(const anelm::SessionInfo& session) {
  const std::string tokens = Counted(session.token_count, "token");
  return fmt::format(
      "{} now holds {}", OneLine(session.name.empty() ? session.id : session.name),
      session.kind == anelm::SessionKind::kTokens
          ? tokens
          : fmt::format("{} ({})", Counted(session.message_count, "message"), tokens));
}

void PrintChange(Console& console, const anelm::SessionChange& change) {
  if (!change.dropped_message_ids.empty())
    console.Note(FormatDropped(change.dropped_message_ids.size()));
  console.PrintLine(console.json() ? ToJson(change).Dump() : Holding(change.session));
}

}  // namespace

int ForkSession(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const anelm::Session original = client.OpenSession(arguments.session.value());
  anelm::ForkOptions options{
      .name = arguments.new_name, .persistent = arguments.persist, .model = arguments.model};
  if (arguments.point) options.point = PointIn(original, *arguments.point);
  const anelm::Session copy = original.Fork(options);
  console.PrintLine(console.json() ? ToJson(copy.Get()).Dump() : copy.id());
  return 0;
}

int RewindSession(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const anelm::Session session = client.OpenSession(arguments.session.value());
  if (!arguments.point && HoldsTokens(session)) {
    throw UsageError(
        "a token session has no turns; give the number of tokens to drop, or --keep N");
  }
  const anelm::SessionInfo info =
      session.Rewind(PointIn(session, arguments.point.value_or(anelm::TurnsBack{})));
  console.PrintLine(console.json() ? SummaryJson(info).Dump() : Holding(info));
  return 0;
}

int AppendToSession(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const anelm::Session session = client.OpenSession(arguments.session.value());
  if (HoldsTokens(session) && (arguments.role || arguments.messages_file)) {
    throw BadInput("a token session takes raw text; drop --role and --messages");
  }
  const anelm::Input input =
      HoldsTokens(session) ? anelm::Input(ArgumentOrStdin(console, arguments.text, "the text"))
                           : anelm::Input(NewMessages(arguments, console, {}));
  PrintChange(console, session.Append(input, {.wait = arguments.wait,
                                              .priority = arguments.generate.priority,
                                              .request_id = arguments.generate.request_id}));
  return 0;
}

int ReplaceMessages(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const anelm::MessageRange range = ParseRange(arguments.range);
  const anelm::Session session = client.OpenSession(arguments.session.value());
  std::vector<anelm::Message> messages;
  if (!arguments.remove)
    messages = NewMessages(arguments, console, SameSpeaker(session, range.first_id));
  PrintChange(console, session.ReplaceMessages(range, messages));
  return 0;
}

}  // namespace anelmctl
