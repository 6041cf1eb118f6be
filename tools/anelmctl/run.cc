#include <optional>
#include <utility>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/default_model.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/reply_output.h"
#include "tools/anelmctl/reply_request.h"

namespace anelmctl {
namespace {

void CheckUsage(const Arguments& arguments) {
  if (arguments.session && arguments.tools_file) {
    throw UsageError(
        "a session keeps the tools that it began with; give --tools to `anelmctl session create`");
  }
  if (!arguments.results.empty() && !arguments.session && !arguments.messages_file) {
    throw UsageError("a result answers an earlier call; give --session or --messages too");
  }
  // A retry would find its calls answered.
  if (!arguments.results.empty() && !arguments.generate.request_id.empty()) {
    throw UsageError("with --request-id, give the results as tool messages in --messages");
  }
}

anelm::Reply Start(const Arguments& arguments, const anelm::Client& client, Console& console) {
  std::optional<anelm::Session> session;
  if (arguments.session) {
    session = client.OpenSession(*arguments.session, arguments.model);
  } else {
    RequireModel(client, arguments.model, "anelmctl run MODEL \"PROMPT\"");
  }
  // These go first, since the prompt takes standard input if they have left it.
  const anelm::GenerateOptions options = ReplyOptions(arguments, console);
  const anelm::Input input = RunInput(arguments, session, console);
  if (session) return session->Send(input, options, console.WithProgress());
  return client.Generate(arguments.model, input, options, console.WithProgress());
}

}  // namespace

int Run(const Arguments& arguments, const anelm::Client& client, Console& console) {
  CheckUsage(arguments);
  if (!arguments.text &&
      (IsPlainlyPrompt(arguments.model) ||
       (arguments.session && IsPromptInSession(client, *arguments.session, arguments.model)))) {
    Arguments shifted = arguments;
    shifted.text = std::exchange(shifted.model, "");
    return Run(shifted, client, console);
  }
  anelm::Reply reply = Start(arguments, client, console);
  ReplyPrinter printer(arguments, client, console);
  for (const anelm::Delta& delta : reply) printer.Print(delta);
  printer.Finish(reply.Wait(), /*end_line=*/false);
  return 0;
}

}  // namespace anelmctl
