#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/anelmctl/service/files.h"

namespace anelmctl::service {

using Variables = std::map<std::string, std::string>;

// This process's environment, without its empty variables.
Variables OwnVariables();

// Empty if it is unset.
std::string ValueOf(const Variables& variables, const std::string& name);

// A program to run, with no shell and no search of PATH.
struct Process {
  std::vector<std::string> words;
  Variables variables = OwnVariables();
  std::optional<Account> account = {};  // only root may give one
};

struct Exit {
  int status = 0;      // 127 if it could not start, and 128 + N for signal N
  std::string output;  // standard output and error together
};

Exit Run(const Process& process);

// Gives each line of standard output as it comes, and returns the exit status. The program shares
// our standard error. It is ended if `take` throws, or if a signal ends anelmctl.
int Stream(const Process& process, const std::function<void(std::string_view line)>& take);

// Returns the output. Throws anelm::Error, which ends with `remedy`, unless the status is 0.
std::string Require(const Process& process, std::string_view remedy);

}  // namespace anelmctl::service
