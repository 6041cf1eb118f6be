#include "daemon/chat/requests.h"

namespace anelmd {

void ReplyDelta::AddArguments(int index, std::string_view more) {
  if (calls.empty() || calls.back().index != index) calls.push_back({index});
  calls.back().arguments_json += more;
}

void ReplyDelta::Append(const ReplyDelta& more) {
  text += more.text;
  reasoning += more.reasoning;
  tokens.insert(tokens.end(), more.tokens.begin(), more.tokens.end());
  for (const CallDelta& call : more.calls) {
    if (call.name.empty()) {
      AddArguments(call.index, call.arguments_json);
    } else {
      calls.push_back(call);
    }
  }
}

}  // namespace anelmd
