#include "daemon/store/transcript_rows.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/str_split.h"

namespace anelmd {
namespace {

using Row = Database::Row;

constexpr std::array<std::string_view, 4> kRoles = {"system", "user", "assistant", "tool"};

std::string Joined(const std::vector<std::string>& ids) {
  std::string joined;
  for (const std::string& id : ids) joined += id + ' ';
  return joined;
}

std::vector<std::string> Split(const std::string& ids) {
  return absl::StrSplit(ids, ' ', absl::SkipEmpty());
}

absl::Status WriteMessage(Database& database, const std::string& session, int64_t position,
                          const Message& message) {
  RETURN_IF_ERROR(
      database.Run("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)",
                   {session, position, message.id, kRoles[static_cast<size_t>(message.role)],
                    message.name, message.tool_call_id, int64_t{message.generated}}));
  for (int64_t i = 0; i < std::ssize(message.parts); ++i) {
    const auto insert = [&](std::string_view kind, std::string_view text,
                            std::string_view call_id = {}, std::string_view tool = {}) {
      return database.Run("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?)",
                          {session, position, i, kind, text, call_id, tool});
    };
    const Part& part = message.parts[i];
    if (const auto* text = std::get_if<TextPart>(&part)) {
      RETURN_IF_ERROR(insert("text", text->text));
    } else if (const auto* thought = std::get_if<ReasoningPart>(&part)) {
      RETURN_IF_ERROR(insert("reasoning", thought->text));
    } else {
      const auto& call = std::get<ToolCallPart>(part);
      RETURN_IF_ERROR(insert("tool_call", call.arguments_json, call.id, call.name));
    }
  }
  return absl::OkStatus();
}

absl::Status WriteReceipt(Database& database, const std::string& session, const Receipt& receipt) {
  return database.Run(
      "INSERT INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {session, receipt.request_id, static_cast<int64_t>(receipt.input_digest),
       Joined(receipt.message_ids), Joined(receipt.dropped_message_ids), receipt.length_after,
       receipt.text, receipt.reasoning, receipt.tokens, static_cast<int64_t>(receipt.finish_reason),
       receipt.stop, int64_t{receipt.context_full}, receipt.prompt_tokens, receipt.cached_tokens,
       static_cast<int64_t>(receipt.seed), receipt.backend, receipt.reasoning_tokens});
}

absl::Status ReadMessages(Database& database, const std::string& session,
                          std::vector<Message>& messages) {
  RETURN_IF_ERROR(
      database.Run("SELECT id, role, name, tool_call_id, generated FROM messages WHERE session = ? "
                   "ORDER BY position",
                   {session}, [&](Row& row) {
                     Message& message = messages.emplace_back();
                     message.id = row.Text();
                     const size_t role = std::ranges::find(kRoles, row.Text()) - kRoles.begin();
                     if (role == kRoles.size())
                       return database.Damaged("a message has no known role");
                     message.role = static_cast<Role>(role);
                     message.name = row.Text();
                     message.tool_call_id = row.Text();
                     message.generated = row.Integer() != 0;
                     return absl::OkStatus();
                   }));
  return database.Run(
      "SELECT message, kind, text, call_id, tool FROM parts WHERE session = ? "
      "ORDER BY message, position",
      {session}, [&](Row& row) {
        const auto message = static_cast<size_t>(row.Integer());
        if (message >= messages.size()) return database.Damaged("a message is missing");
        std::vector<Part>& parts = messages[message].parts;
        const std::string kind = row.Text();
        std::string text = row.Text();
        if (kind == "text") {
          parts.emplace_back(TextPart{std::move(text)});
        } else if (kind == "reasoning") {
          parts.emplace_back(ReasoningPart{std::move(text)});
        } else if (kind == "tool_call") {
          parts.emplace_back(ToolCallPart{row.Text(), row.Text(), std::move(text)});
        } else {
          return database.Damaged("a message has a part of no known kind");
        }
        return absl::OkStatus();
      });
}

}  // namespace

absl::Status WriteLists(Database& database, const std::string& session, const Transcript& before,
                        const Transcript& after) {
  const std::vector<std::string>& tools = after.options.tools_json;
  for (int64_t i = std::ssize(before.options.tools_json); i < std::ssize(tools); ++i) {
    RETURN_IF_ERROR(database.Run("INSERT INTO tools VALUES (?, ?, ?)", {session, i, tools[i]}));
  }

  const int64_t same =
      std::ranges::mismatch(before.messages, after.messages, {}, &Message::id, &Message::id).in1 -
      before.messages.begin();
  RETURN_IF_ERROR(
      database.Run("DELETE FROM messages WHERE session = ? AND position >= ?", {session, same}));
  for (int64_t i = same; i < std::ssize(after.messages); ++i) {
    RETURN_IF_ERROR(WriteMessage(database, session, i, after.messages[i]));
  }

  const std::set old(before.receipts.begin(), before.receipts.end());
  const std::set kept(after.receipts.begin(), after.receipts.end());
  for (const auto& receipt : before.receipts) {
    if (kept.contains(receipt)) continue;
    RETURN_IF_ERROR(database.Run("DELETE FROM receipts WHERE session = ? AND request_id = ?",
                                 {session, receipt->request_id}));
  }
  for (const auto& receipt : after.receipts) {
    if (!old.contains(receipt)) RETURN_IF_ERROR(WriteReceipt(database, session, *receipt));
  }
  return absl::OkStatus();
}

absl::Status ReadLists(Database& database, const std::string& session, Transcript& transcript) {
  RETURN_IF_ERROR(database.Run("SELECT definition FROM tools WHERE session = ? ORDER BY position",
                               {session}, [&](Row& row) {
                                 transcript.options.tools_json.push_back(row.Text());
                                 return absl::OkStatus();
                               }));
  RETURN_IF_ERROR(ReadMessages(database, session, transcript.messages));
  return database.Run(
      "SELECT request_id, input_digest, message_ids, dropped_message_ids, length_after, text, "
      "reasoning, tokens, finish_reason, stop, context_full, prompt_tokens, cached_tokens, seed, "
      "backend, reasoning_tokens FROM receipts WHERE session = ? ORDER BY rowid",
      {session}, [&](Row& row) {
        transcript.receipts.push_back(std::make_shared<const Receipt>(
            Receipt{.request_id = row.Text(),
                    .input_digest = static_cast<uint64_t>(row.Integer()),
                    .message_ids = Split(row.Text()),
                    .dropped_message_ids = Split(row.Text()),
                    .length_after = row.Int(),
                    .text = row.Text(),
                    .reasoning = row.Text(),
                    .tokens = row.Tokens(),
                    .finish_reason = static_cast<FinishReason>(row.Integer()),
                    .stop = row.Text(),
                    .context_full = row.Integer() != 0,
                    .prompt_tokens = row.Int(),
                    .cached_tokens = row.Int(),
                    .seed = static_cast<uint64_t>(row.Integer()),
                    .backend = row.Text(),
                    .reasoning_tokens = row.Int()}));
        return absl::OkStatus();
      });
}

}  // namespace anelmd
