#pragma once

#include <filesystem>
#include <memory>

#include "daemon/text/tokenizer.h"
#include "tests/backend/scripted_backend.h"

namespace anelmd::test {

// Follows a script.json, which tests/e2e/scripted.py describes. The next token depends on nothing
// but those before it, so guesses, forks and batches all work.
ScriptedBackend::Script ReadScript(const std::filesystem::path& file,
                                   std::shared_ptr<const Tokenizer> tokenizer, TokenId end_token);

}  // namespace anelmd::test
