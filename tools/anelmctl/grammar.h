#pragma once

#include <string>
#include <vector>

#include "tools/anelmctl/syntax.h"

// The commands, with their options and help, in the order that --help lists them.
namespace anelmctl {

void AddReplyCommands(Syntax root);
void AddSessionCommands(Syntax root);
void AddModelCommands(Syntax root);
void AddTextCommands(Syntax root);
void AddAdminCommands(Syntax root);
void AddServiceCommands(Syntax root);

// Options that commands of several groups have.
Option AddModel(Syntax command, const std::string& if_absent = "");
Option AddSystem(Syntax command);
Option AddMessages(Syntax command);
Option AddPriority(Syntax command, const std::string& usual);
Option AddRequestId(Syntax command);
Option AddCacheScope(Syntax command);
Option AddPersist(Syntax command);
Option AddOverflow(Syntax command);
Option AddTools(Syntax command);

// Constraints, tools, thinking and log-probabilities. Gives those that need a chat template.
std::vector<Option> AddReplyShape(Syntax command);
std::vector<Option> AddResults(Syntax command);

inline constexpr char kDefaultAlias[] = "the alias `default`";

}  // namespace anelmctl
