#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/json.h"

namespace anelmctl {

int Detokenize(const Arguments& arguments, const anelm::Client& client, Console& console) {
  std::string ids;
  for (const std::string& word : arguments.words) ids += word + ' ';
  if (ids.empty()) ids = ArgumentOrStdin(console, std::nullopt, "the token ids");
  const std::string text = client.Detokenize(arguments.model, ParseTokenIds(ids),
                                             {.skip_special_tokens = arguments.skip_special});
  console.Print(console.json() ? Json::Object({{"text", text}}).Dump() + '\n' : text);
  return 0;
}

}  // namespace anelmctl
