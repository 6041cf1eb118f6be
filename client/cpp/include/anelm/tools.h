#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "anelm/client.h"
#include "anelm/typed.h"

// The tool loop: ask, run the tools that the model calls, give it their results, and ask again.
namespace anelm {

// A tool, with the code that answers its calls.
struct Function {
  Tool tool = {};  // needs its `name`, also with a `definition_json`
  // Gives the text for the model. If it throws a std::exception, the model is told the message;
  // anything else ends the loop, and reaches the reader.
  std::function<std::string(const std::string& arguments_json)> run = {};
};

// A Function whose parameters are the members of `Arguments`. See typed.h.
template <typename Arguments>
Function MakeFunction(std::string name, std::string description,
                      std::function<std::string(const Arguments&)> run) {
  return {.tool = {std::move(name), std::move(description), SchemaOf<Arguments>().json},
          .run = [run = std::move(run)](const std::string& json) {
            return run(ParseAs<Arguments>(json));
          }};
}

// For the options of a session that is to use them.
std::vector<Tool> ToolsOf(const std::vector<Function>& functions);

struct ToolLoopOptions {
  // For each reply. A forced tool choice and `reply_start` bind only the first.
  GenerateOptions generate = {};
  // A round answers all the calls of one reply. Calls after the last are kToolRoundsExceeded.
  int32_t max_rounds = 8;
  // Gets each reply and each tool's result, in order: what a chat needs in order to go on.
  std::function<void(const Message&)> on_message = {};
};

// Starts a loop that belongs to no session, from a string or messages, and offers the model
// `functions`. The Reply streams the deltas of every round, and its result is the last reply's.
// Reading it runs the functions, one at a time, on the reading thread. A timeout is for each reply.
Reply RunTools(const Client& client, std::string_view model, const Input& input,
               const std::vector<Function>& functions, const ToolLoopOptions& options = {},
               const CallOptions& call = {});

// The same in a session that was created with ToolsOf(functions). Each reply is a turn, so a loop
// that is cut short leaves its finished turns in the session; Rewind() drops them all.
Reply RunTools(const Session& session, const Input& input, const std::vector<Function>& functions,
               const ToolLoopOptions& options = {}, const CallOptions& call = {});

}  // namespace anelm
