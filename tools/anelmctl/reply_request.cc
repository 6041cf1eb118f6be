#include "tools/anelmctl/reply_request.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/tool_calls.h"

namespace anelmctl {
namespace {

std::string ReadSchema(Console& console, const std::string& argument) {
  std::error_code ignored;
  const bool in_place =
      Trimmed(argument).starts_with('{') && !std::filesystem::exists(argument, ignored);
  std::string text = in_place ? argument : PlainTextOf(console, argument, "the schema");
  // The daemon would refuse it too, but could not name the file.
  About(in_place ? "--schema" : NameOfFile(argument), [&] { return Json::Parse(text); });
  return text;
}

bool HasOtherContent(const Arguments& arguments) {
  return arguments.messages_file || !arguments.results.empty();
}

// What goes before PROMPT. Without PROMPT or a file, standard input is waited for.
std::vector<std::string> FilesOfPrompt(const Arguments& arguments, Console& console) {
  std::vector<std::string> files = arguments.files;
  if (std::ranges::count(files, "-") > 0) return files;
  if (!arguments.text && files.empty()) {
    if (!HasOtherContent(arguments)) files.emplace_back("-");
  } else if (HasPipedInput(console)) {
    files.emplace_back("-");
  }
  return files;
}

// Byte for byte, with nothing between the parts.
std::string RawPrompt(const Arguments& arguments, Console& console) {
  std::string prompt;
  for (const std::string& file : FilesOfPrompt(arguments, console)) {
    prompt += ExactTextOf(console, file, "the prompt");
  }
  return prompt + arguments.text.value_or("");
}

// A paragraph for each part.
std::string ChatPrompt(const Arguments& arguments, Console& console) {
  std::string prompt;
  const auto add = [&prompt](const std::string& part) {
    if (!prompt.empty() && !part.empty()) prompt += "\n\n";
    prompt += part;
  };
  for (const std::string& file : FilesOfPrompt(arguments, console)) {
    const std::string text = MessageOfFile(console, file, "the prompt");
    // The pipe of a shell's <(command) has no name worth telling.
    add(file == "-" || file.starts_with("/dev/") ? text : fmt::format("{}:\n{}", file, text));
  }
  add(arguments.text.value_or(""));
  return prompt;
}

anelm::Input RawInput(const Arguments& arguments, Console& console) {
  if (arguments.system || HasOtherContent(arguments)) {
    throw BadInput("a token session takes raw text; drop --system, --messages and --result");
  }
  if (const std::optional<TextOrFile>& suffix = arguments.suffix) {
    std::string after =
        suffix->is_file ? ExactTextOf(console, suffix->value, "the suffix") : suffix->value;
    return anelm::Infill{RawPrompt(arguments, console), std::move(after)};
  }
  std::string text = RawPrompt(arguments, console);
  if (text.empty() && arguments.session) return {};
  return anelm::RawText{std::move(text)};
}

void AddResults(const Arguments& arguments, const std::optional<anelm::Session>& session,
                Console& console, std::vector<anelm::Message>& messages) {
  std::vector<std::string> results;
  results.reserve(arguments.results.size());
  for (const TextOrFile& result : arguments.results) {
    results.push_back(result.is_file ? MessageOfFile(console, result.value, "the result")
                                     : result.value);
  }
  std::vector<anelm::Message> history;
  if (session) history = session->Get().messages;
  history.insert(history.end(), messages.begin(), messages.end());
  const std::vector<anelm::Message> answers = ResultMessages(AwaitedCalls(history), results);
  messages.insert(messages.end(), answers.begin(), answers.end());
}

anelm::Input ChatInput(const Arguments& arguments, const std::optional<anelm::Session>& session,
                       Console& console) {
  MessagesFile file = OpeningChat(arguments, console);
  if (!file.add_generation_prompt) {
    throw BadInput(
        "a reply needs the generation prompt; remove add_generation_prompt from the "
        "file, or pass the text of `anelmctl tokenize --json` to `run --raw`");
  }
  std::vector<anelm::Message>& messages = file.chat.messages;
  if (!arguments.results.empty()) AddResults(arguments, session, console, messages);
  std::string prompt = ChatPrompt(arguments, console);
  if (!prompt.empty()) {
    if (messages.empty() && !arguments.messages_file && !arguments.tools_file) return prompt;
    messages.push_back(anelm::Message::User(std::move(prompt)));
  }
  if (!session && std::ssize(messages) == (arguments.system ? 1 : 0)) {
    throw anelm::Error(
        anelm::Code::kInvalidArgument, anelm::Reason::kEmptyPrompt,
        "the prompt is empty; give one after the model's name, or on standard input");
  }
  if (messages.empty()) return {};
  return std::move(file.chat);
}

}  // namespace

anelm::GenerateOptions ReplyOptions(const Arguments& arguments, Console& console) {
  anelm::GenerateOptions options = arguments.generate;
  if (arguments.schema)
    options.constraint = anelm::JsonSchema{ReadSchema(console, *arguments.schema)};
  if (arguments.grammar_file) {
    options.constraint = anelm::Lark{PlainTextOf(console, *arguments.grammar_file, "the grammar")};
  }
  return options;
}

MessagesFile OpeningChat(const Arguments& arguments, Console& console) {
  MessagesFile file;
  anelm::Chat& chat = file.chat;
  if (arguments.messages_file) file = ReadMessagesFile(console, *arguments.messages_file);
  if (arguments.system) {
    chat.messages.insert(chat.messages.begin(), anelm::Message::System(*arguments.system));
  }
  if (const std::optional<std::string>& path = arguments.tools_file) {
    const std::string text = PlainTextOf(console, *path, "the tools as JSON");
    const auto tools = About(NameOfFile(*path), [&] { return ParseTools(text); });
    chat.options.tools.insert(chat.options.tools.end(), tools.begin(), tools.end());
  }
  return file;
}

// In a session, an empty prompt adds nothing: the model answers or continues what is there.
anelm::Input RunInput(const Arguments& arguments, const std::optional<anelm::Session>& session,
                      Console& console) {
  const bool raw = arguments.raw || arguments.suffix ||
                   (session && session->kind() == anelm::SessionKind::kTokens);
  return raw ? RawInput(arguments, console) : ChatInput(arguments, session, console);
}

}  // namespace anelmctl
