#include <fmt/core.h>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {

int Pull(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const anelm::ModelInfo model = client.PullModel(arguments.model, console.WithProgress());
  console.PrintLine(console.json() ? ToJson(model).Dump()
                                   : fmt::format("{} is ready ({} parameters, {})", model.name,
                                                 FormatParameters(model.parameters),
                                                 FormatBytes(model.disk_bytes)));
  return 0;
}

}  // namespace anelmctl
