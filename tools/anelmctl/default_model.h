#pragma once

#include <string>
#include <string_view>

#include "anelm/client.h"

// For commands whose MODEL may be left out.
namespace anelmctl {

// Whether the one argument of `run` cannot be an alias, a Hub id or a path.
bool IsPlainlyPrompt(const std::string& argument);

// The same in a session, where a bare word is a model only if it is known to be one.
bool IsPromptInSession(const anelm::Client& client, const std::string& session,
                       const std::string& argument);

// Throws UsageError if `model` is empty and there is no alias `default`, so that nobody types a
// prompt in vain. `usage` is the command with its model, as in "anelmctl chat MODEL".
void RequireModel(const anelm::Client& client, const std::string& model, std::string_view usage);

}  // namespace anelmctl
