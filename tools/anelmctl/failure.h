#pragma once

#include <stdexcept>
#include <string>

#include "anelm/error.h"
#include "tools/common/errors.h"

namespace anelmctl {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitInterrupted = 130;

// The command line makes no sense.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Nobody reads standard output any more, so there is nothing left to do or to say.
class OutputClosed : public std::exception {};

using anelm_tools::BadInput;
using anelm_tools::IoFailure;

// Gives what `parse` does. Its failure is said to be that of `name`, such as a file's.
template <typename Parse>
auto About(const std::string& name, Parse parse) {
  try {
    return parse();
  } catch (const anelm::Error& error) {
    throw BadInput(name + ": " + error.what());
  }
}

}  // namespace anelmctl
