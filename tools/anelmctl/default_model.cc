#include "tools/anelmctl/default_model.h"

#include <fmt/core.h>

#include <filesystem>

#include "tools/anelmctl/failure.h"

namespace anelmctl {

bool IsPlainlyPrompt(const std::string& argument) {
  constexpr std::string_view kNameCharacters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/";
  // A revision or a file's name may hold more, but no blank.
  const std::string repo = argument.substr(0, argument.find_first_of("@:"));
  if (repo.find_first_not_of(kNameCharacters) == std::string::npos &&
      argument.find_first_of(" \t\n") == std::string::npos) {
    return false;
  }
  // A mistyped path must fail as a model, and not be answered as a prompt.
  for (const std::string_view start : {"/", "./", "../", "~/"}) {
    if (argument.starts_with(start)) return false;
  }
  std::error_code ignored;
  return !std::filesystem::exists(argument.substr(0, argument.find('/')), ignored);
}

bool IsPromptInSession(const anelm::Client& client, const std::string& session,
                       const std::string& argument) {
  std::error_code ignored;
  if (argument.empty() || argument.find('/') != std::string::npos ||
      std::filesystem::exists(argument, ignored)) {
    return false;
  }
  for (const anelm::Alias& alias : client.ListAliases()) {
    if (alias.name == argument) return false;
  }
  return client.OpenSession(session).Get().model != argument;
}

void RequireModel(const anelm::Client& client, const std::string& model, std::string_view usage) {
  if (!model.empty()) return;
  try {
    for (const anelm::Alias& alias : client.ListAliases()) {
      if (alias.name == "default") return;
    }
  } catch (const anelm::Error& error) {
    if (error.reason() != anelm::Reason::kUnimplemented) throw;  // an older daemon has no aliases
  }
  throw UsageError(
      fmt::format("the model comes first, as in `{}`; to leave it out, choose one with "
                  "`anelmctl alias default MODEL`",
                  usage));
}

}  // namespace anelmctl
