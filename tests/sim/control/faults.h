// Faults that a test arms in the file named by ANELM_SIM_FAULTS (rule 11).
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

namespace sim {

// Leaves the C function that threw it, as the real library's exceptions can.
struct InjectedException : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// What the caller has to carry out.
struct Faults {
  bool error = false;
  bool wrong_offset = false;
  bool flat_mask = false;
  std::optional<std::string> shifted_port;  // Part of a name.
  std::optional<int64_t> overflow_row;
};

// Counts one call against the armed faults. `stage` is "compile", "load", "execute", "place" or
// "state". Hangs, throws or aborts if that is due, after the file has been updated.
Faults TakeFaults(const std::string& stage, const std::string& mil_path,
                  bool first_execute = false);

}  // namespace sim
