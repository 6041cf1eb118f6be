#include "daemon/chat/overflow.h"

#include <algorithm>
#include <limits>

#include "daemon/chat/transcript_edits.h"

namespace anelmd {
namespace {

// Whether the messages from `cut` on hold the result of a call that is before it.
bool PartsACall(const std::vector<Message>& messages, size_t cut) {
  for (size_t i = cut; i < messages.size() && messages[i].role != Role::kAssistant; ++i) {
    if (messages[i].role == Role::kTool) return true;
  }
  return false;
}

// Where a gap that starts at `first` may end, in order.
std::vector<size_t> Cuts(const std::vector<Message>& messages, size_t first, size_t last) {
  std::vector<size_t> cuts;
  size_t last_reply = first;
  for (size_t cut = first + 1; cut <= last; ++cut) {
    if (messages[cut].role != Role::kAssistant) continue;
    cuts.push_back(cut);
    last_reply = cut;
  }
  for (size_t cut = last_reply + 1; cut <= last; ++cut) {
    if (PartsACall(messages, cut)) continue;
    cuts.push_back(cut);
  }
  return cuts;
}

std::vector<Message> Without(const std::vector<Message>& messages, size_t first, size_t cut) {
  std::vector<Message> kept;
  for (size_t i = 0; i < messages.size(); ++i) {
    if (i < first || i >= cut || messages[i].role == Role::kSystem) kept.push_back(messages[i]);
  }
  return kept;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> DropOldest(Transcript& transcript, int newest, int context,
                                                    int reply_tokens, const CountTokens& count) {
  constexpr int kTooMany = std::numeric_limits<int>::max();
  const std::vector<Message>& messages = transcript.messages;
  const int room = context - std::clamp(context / 4, 1, reply_tokens);
  std::vector<std::string> dropped;
  const absl::StatusOr<int> whole = count(messages);
  if (!whole.ok() && ReasonOf(whole.status()) != Reason::kContextOverflow) return whole.status();
  if (whole.value_or(kTooMany) <= room || messages.empty()) return dropped;

  const size_t first =
      std::ranges::find(messages, Role::kUser, &Message::role) - messages.begin() + 1;
  const size_t last = messages.size() - std::clamp<size_t>(newest, 1, messages.size());
  std::vector<size_t> cuts = Cuts(messages, first, last);
  const auto tokens_at = [&](size_t cut) { return count(Without(messages, first, cut)); };
  // A strict template refuses the last few, after which two user messages would meet.
  while (!cuts.empty() && ReasonOf(tokens_at(cuts.back()).status()) == Reason::kTemplateRejected) {
    cuts.pop_back();
  }
  const auto first_within = [&](int most) {
    return std::ranges::partition_point(
        cuts, [&](size_t cut) { return tokens_at(cut).value_or(kTooMany) > most; });
  };
  auto chosen = first_within(room / 4 * 3);
  // The last exchange is worth more than slack, and any reply more than none.
  const auto keeps_a_reply = [&] {
    return chosen != cuts.end() && messages[*chosen].role == Role::kAssistant;
  };
  if (!keeps_a_reply()) chosen = first_within(room);
  if (chosen == cuts.end() && whole.value_or(kTooMany) >= context)
    chosen = first_within(context - 1);
  if (chosen == cuts.end()) return dropped;

  for (size_t i = first; i < *chosen; ++i) {
    if (messages[i].role != Role::kSystem) dropped.push_back(messages[i].id);
  }
  transcript.messages = Without(messages, first, *chosen);
  DropStaleReceipts(transcript);
  return dropped;
}

}  // namespace anelmd
