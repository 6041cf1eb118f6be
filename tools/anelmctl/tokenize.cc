#include <utility>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/json_output.h"

namespace anelmctl {

int Tokenize(const Arguments& arguments, const anelm::Client& client, Console& console) {
  anelm::TokenizeResult result;
  if (arguments.messages_file) {
    MessagesFile file = ReadMessagesFile(console, *arguments.messages_file);
    result = client.Tokenize(arguments.model, std::move(file.chat),
                             {.omit_generation_prompt = !file.add_generation_prompt});
  } else {
    result = client.Tokenize(arguments.model, ArgumentOrStdin(console, arguments.text, "the text"));
  }
  if (console.json()) {
    console.PrintLine(ToJson(result).Dump());
    return 0;
  }
  std::string line;
  for (const anelm::TokenId id : result.token_ids) {
    line += (line.empty() ? "" : " ") + std::to_string(id);
  }
  console.PrintLine(line);
  return 0;
}

}  // namespace anelmctl
