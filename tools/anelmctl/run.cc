#include <utility>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/default_model.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/reply_output.h"

namespace anelmctl {
namespace {

// In a session, an empty prompt adds nothing: the model answers or continues what is there.
anelm::Input RawInput(const Arguments& arguments, Console& console) {
  if (arguments.system || arguments.messages_file) {
    throw BadInput("a token session takes raw text; drop --system and --messages");
  }
  std::string text = ArgumentOrStdin(console, arguments.text, "the prompt");
  if (text.empty() && arguments.session) return {};
  return anelm::RawText{std::move(text)};
}

anelm::Input ChatInput(const Arguments& arguments, Console& console) {
  anelm::Chat chat;
  std::string prompt = arguments.text.value_or("");
  if (arguments.messages_file) {
    MessagesFile file = ReadMessagesFile(console, *arguments.messages_file);
    if (!file.add_generation_prompt) {
      throw BadInput(
          "a reply needs the generation prompt; remove add_generation_prompt from the "
          "file, or pass the text of `anelmctl tokenize --json` to `run --raw`");
    }
    chat = std::move(file.chat);
  } else if (!arguments.text) {
    prompt = MessageText(console, std::nullopt, "the prompt");
  }
  const bool prompt_alone = !arguments.messages_file && !arguments.system && !arguments.no_think;
  if (prompt_alone && !prompt.empty()) return prompt;
  if (!prompt.empty()) chat.messages.push_back(anelm::Message::User(std::move(prompt)));
  if (chat.messages.empty() && !arguments.session) {
    throw anelm::Error(
        anelm::Code::kInvalidArgument, anelm::Reason::kEmptyPrompt,
        "the prompt is empty; give one after the model's name, or on standard input");
  }
  if (arguments.system) {
    chat.messages.insert(chat.messages.begin(), anelm::Message::System(*arguments.system));
  }
  if (arguments.no_think) DisableThinking(chat.options);
  if (chat.messages.empty()) return {};
  return chat;
}

anelm::Reply Start(const Arguments& arguments, const anelm::Client& client, Console& console) {
  std::optional<anelm::Session> session;
  if (arguments.session) {
    if (arguments.no_think) {
      throw UsageError(
          "a session keeps the options that it began with; give --no-think to "
          "`anelmctl session create`");
    }
    session = client.OpenSession(*arguments.session, arguments.model);
  } else {
    RequireModel(client, arguments.model, "anelmctl run MODEL \"PROMPT\"");
  }
  const bool raw = arguments.raw || (session && session->kind() == anelm::SessionKind::kTokens);
  const anelm::Input input = raw ? RawInput(arguments, console) : ChatInput(arguments, console);
  if (session) return session->Send(input, arguments.generate, console.WithProgress());
  return client.Generate(arguments.model, input, arguments.generate, console.WithProgress());
}

}  // namespace

int Run(const Arguments& arguments, const anelm::Client& client, Console& console) {
  if (!arguments.text &&
      (IsPlainlyPrompt(arguments.model) ||
       (arguments.session && IsPromptInSession(client, *arguments.session, arguments.model)))) {
    Arguments shifted = arguments;
    shifted.text = std::exchange(shifted.model, "");
    return Run(shifted, client, console);
  }
  anelm::Reply reply = Start(arguments, client, console);
  for (const anelm::Delta& delta : reply) PrintDelta(console, delta);
  PrintEnding(arguments, client, console, reply.Wait());
  return 0;
}

}  // namespace anelmctl
