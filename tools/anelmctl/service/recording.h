#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/anelmctl/service/process.h"

// The shell's settings that a job would not inherit.
namespace anelmctl::service {

struct Recording {
  Variables variables;
  Variables secrets;               // URLs that hold a password
  std::string token;               // HF_TOKEN, which goes in a file of its own
  std::vector<std::string> notes;  // what was left out, and why
};

// The system's service takes how to reach the Hub, but not one user's folders or token.
Recording Record(const Variables& shell, bool system, bool keep_secrets);

// Whether Record() may take this variable.
bool IsRecordable(std::string_view name, bool system);

// Those that choose a proxy or the certificates to trust.
Variables NetworkVariables(const Variables& variables);

// Whether the variable is a URL with a user's name or password, and the URL without them.
bool HoldsPassword(std::string_view name, std::string_view value);
std::string WithoutPassword(std::string_view url);

}  // namespace anelmctl::service
