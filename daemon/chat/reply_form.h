#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/base/token.h"
#include "daemon/text/call_syntax.h"
#include "daemon/text/chat_format.h"

namespace anelmd {

// The parts that a reply may have, and what marks them. A ReplyParser reads by it, and a Guide
// holds the model to it.
struct ReplyForm {
  std::vector<TokenId> end_tokens;
  std::vector<std::string> stop;
  // It goes on from its prompt's text, so a space that begins it is kept.
  bool continues = false;

  Thought thought = Thought::kOver;
  TokenId thought_open = -1, thought_close = -1;
  // A grammar reads the answer from its first byte. Nothing then precedes a thought, and just
  // kAfterThought follows one.
  bool exact = false;

  std::optional<CallSyntax> calls;  // unset if it may make none
  std::string call_id_seed;
};

}  // namespace anelmd
