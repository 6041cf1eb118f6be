#pragma once

#include <optional>

#include "anelm/anelm.h"
#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/messages_file.h"

// From flags, files and standard input to what a reply is asked with.
namespace anelmctl {

// With the constraint read from its file.
anelm::GenerateOptions ReplyOptions(const Arguments& arguments, Console& console);

// The messages and tools of --messages, --system and --tools.
MessagesFile OpeningChat(const Arguments& arguments, Console& console);

// What `run` sends, in `session` or else alone.
anelm::Input RunInput(const Arguments& arguments, const std::optional<anelm::Session>& session,
                      Console& console);

}  // namespace anelmctl
