#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <utility>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

// To a call. They keep it within the daemon's limits, and let the first vectors come out early.
constexpr size_t kBatchTexts = 256;
constexpr size_t kBatchBytes = size_t{1} << 20U;

struct Text {
  std::string place;  // for messages
  std::string content;
  bool blank_line = false;  // which keeps its place in the output, and gets no vector
};

void AddLines(const std::string& name, std::string_view rest, std::vector<Text>& texts) {
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    texts.push_back(
        {fmt::format("{}, line {}", name, number), std::string(line), Trimmed(line).empty()});
  }
}

std::vector<Text> ReadTexts(const Arguments& arguments, Console& console) {
  std::vector<Text> texts;
  texts.reserve(arguments.words.size());
  for (const std::string& word : arguments.words) {
    texts.push_back({fmt::format("text {}", texts.size() + 1), word});
  }
  std::vector<std::string> files = arguments.files;
  if (files.empty() && texts.empty()) files.emplace_back("-");
  for (const std::string& file : files) {
    if (arguments.lines) {
      AddLines(NameOfFile(file), PlainTextOf(console, file, "the texts"), texts);
    } else {
      texts.push_back({NameOfFile(file), MessageOfFile(console, file, "the text")});
    }
  }
  if (std::ranges::all_of(texts, [](const Text& text) { return Trimmed(text.content).empty(); })) {
    throw anelm::Error(anelm::Code::kInvalidArgument, anelm::Reason::kEmptyPrompt,
                       "there is no text; give some after the model's name, or on standard input");
  }
  return texts;
}

// Embed() shows no progress, and a download may be long.
void FetchIfAbsent(const anelm::Client& client, const std::string& model, Console& console) {
  try {
    static_cast<void>(client.GetModel(model));
  } catch (const anelm::Error& error) {
    if (error.reason() != anelm::Reason::kModelNotFound) throw;
    client.LoadModel(model, {}, console.WithProgress());
  }
}

// The daemon counts from the start of a call, which means nothing to the user.
[[noreturn]] void ThrowWithPlace(const anelm::Error& error, const std::vector<const Text*>& sent) {
  constexpr std::string_view kOpen = "inputs[";
  constexpr std::string_view kClose = "]: ";
  std::string message = error.what();
  const size_t close = message.find(kClose);
  if (message.starts_with(kOpen) && close != std::string::npos) {
    const size_t index = std::strtoul(&message[kOpen.size()], nullptr, 10);
    if (index < sent.size()) message.replace(0, close + 1, sent[index]->place);
  } else if (sent.size() == 1 && error.reason() == anelm::Reason::kContextOverflow) {
    message.insert(0, sent.front()->place + ": ");
  }
  throw anelm::Error(error.code(), error.reason(), message);
}

anelm::EmbedResult EmbedBatch(const Arguments& arguments, const anelm::Client& client,
                              std::span<const Text> batch) {
  std::vector<const Text*> sent;
  std::vector<anelm::Input> inputs;
  for (const Text& text : batch) {
    if (text.blank_line) continue;
    sent.push_back(&text);
    inputs.emplace_back(text.content);
  }
  anelm::EmbedOptions options = arguments.embed;
  options.priority = arguments.generate.priority;
  try {
    return client.Embed(arguments.model, inputs, options);
  } catch (const anelm::Error& error) {
    ThrowWithPlace(error, sent);
  }
}

// If `texts` has any to send, so has the batch, and so has the rest unless it is empty.
std::span<const Text> NextBatch(std::span<const Text> texts) {
  size_t count = 0;
  size_t bytes = 0;
  for (size_t end = 0; end < texts.size(); ++end) {
    if (texts[end].blank_line) continue;
    bytes += texts[end].content.size();
    if (count == kBatchTexts || (count > 0 && bytes > kBatchBytes)) return texts.first(end);
    ++count;
  }
  return texts;
}

}  // namespace

int Embed(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const std::vector<Text> texts = ReadTexts(arguments, console);
  FetchIfAbsent(client, arguments.model, console);
  // As text, since a Json takes many times the memory.
  std::string array;
  anelm::EmbedResult result;
  int64_t truncated = 0;
  for (std::span<const Text> rest = texts; !rest.empty();) {
    const std::span<const Text> batch = NextBatch(rest);
    rest = rest.subspan(batch.size());
    const std::string before =
        std::exchange(result, EmbedBatch(arguments, client, batch)).fingerprint;
    if (!before.empty() && before != result.fingerprint) {
      throw IoFailure("the model changed part of the way through; embed the texts again");
    }
    truncated += std::ranges::count(result.embeddings, true, &anelm::Embedding::truncated);
    auto next = result.embeddings.begin();
    for (const Text& text : batch) {
      if (console.json()) {
        array += (array.empty() ? "" : ", ") + (text.blank_line ? Json() : ToJson(*next++)).Dump();
      } else {
        console.PrintLine((text.blank_line ? Json() : Json(next++->values)).Dump());
      }
    }
    if (!rest.empty()) Console::CheckReader();
  }
  if (console.json()) {
    console.PrintLine(fmt::format(
        R"({{"embeddings": [{}], "fingerprint": {}, "model": {}, "backend": {}}})", array,
        Json(result.fingerprint).Dump(), Json(result.model).Dump(), Json(result.backend).Dump()));
  }
  if (truncated > 0) console.Note(fmt::format("[cut {} to fit]", Counted(truncated, "text")));
  return 0;
}

}  // namespace anelmctl
