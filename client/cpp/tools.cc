#include "anelm/tools.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <optional>
#include <variant>

#include "client/cpp/cancel.h"
#include "client/cpp/reply_reader.h"
#include "client/cpp/text.h"

namespace anelm {
namespace {

Error Invalid(const std::string& message) {
  return {Code::kInvalidArgument, Reason::kInvalidRequest, message};
}

class ToolLoop final : public internal::ReplyReader {
 public:
  // Starts a reply. `added` is empty the first time, and then the last reply and its results.
  using Ask = std::function<Reply(const std::vector<Message>& added, const GenerateOptions&,
                                  const CallOptions&)>;

  ToolLoop(Ask ask, std::vector<Function> functions, ToolLoopOptions options,
           const CallOptions& call)
      : ask_(std::move(ask)),
        functions_(std::move(functions)),
        options_(std::move(options)),
        call_(call) {
    if (options_.max_rounds < 1) throw Invalid("max_rounds must be at least 1");
    for (const Function& function : functions_) {
      if (!function.run || function.tool.name.empty()) {
        throw Invalid("each function of a tool loop needs a name, and code to run");
      }
    }
    reply_ = ask_({}, options_.generate, call_.options());
  }

  std::optional<Delta> Next() override {
    if (failure_) std::rethrow_exception(failure_);
    try {
      while (reply_) {
        if (std::optional<Delta> delta = reply_->Next()) return delta;
        result_ = reply_->Wait();
        reply_.reset();
        if (options_.on_message) options_.on_message(result_.ToMessage());
        if (CanAnswer()) RunRound();
      }
    } catch (...) {
      failure_ = std::current_exception();
      reply_.reset();
      throw;
    }
    return std::nullopt;
  }

  void Cancel() override { call_.Cancel(); }
  [[nodiscard]] const GenerateResult& result() const override { return result_; }

 private:
  [[nodiscard]] const Function* FunctionFor(const ToolCall& call) const {
    const auto found = std::ranges::find_if(
        functions_, [&](const Function& function) { return function.tool.name == call.name; });
    return found != functions_.end() ? &*found : nullptr;
  }

  // A reply that calls a tool without code is the caller's to answer.
  [[nodiscard]] bool CanAnswer() const {
    return result_.finish_reason == FinishReason::kToolCalls &&
           std::ranges::all_of(result_.tool_calls,
                               [&](const ToolCall& call) { return FunctionFor(call) != nullptr; });
  }

  void RunRound() {
    if (rounds_ == options_.max_rounds) {
      throw Error(Code::kResourceExhausted, Reason::kToolRoundsExceeded,
                  fmt::format("the model still calls tools after {} rounds; allow more with "
                              "max_rounds, or make the tools' results clearer",
                              options_.max_rounds));
    }
    std::vector<Message> added = {result_.ToMessage()};
    ++rounds_;
    added.reserve(1 + result_.tool_calls.size());
    for (const ToolCall& call : result_.tool_calls) {
      if (call_.cancelled()) throw internal::Cancelled();
      added.push_back(Message::ToolResult(call, Run(call)));
      if (options_.on_message) options_.on_message(added.back());
    }
    reply_ = ask_(added, LaterOptions(), call_.options());
  }

  [[nodiscard]] std::string Run(const ToolCall& call) const {
    try {
      return internal::Utf8(FunctionFor(call)->run(call.arguments_json), "the tool's result");
    } catch (const std::exception& error) {
      return fmt::format("error: {}", error.what());
    }
  }

  // A choice that stayed forced would never let the model answer.
  [[nodiscard]] GenerateOptions LaterOptions() const {
    GenerateOptions later = options_.generate;
    later.tool_use.choice.reset();
    later.tool_use.name.clear();
    later.reply_start.clear();
    if (!later.request_id.empty()) later.request_id += fmt::format("/{}", rounds_);
    return later;
  }

  const Ask ask_;
  const std::vector<Function> functions_;
  const ToolLoopOptions options_;
  const internal::CancellableCall call_;
  std::optional<Reply> reply_;  // empty at the end
  GenerateResult result_;
  std::exception_ptr failure_;
  int32_t rounds_ = 0;
};

Chat ChatOf(const Input& input) {
  if (const auto* chat = std::get_if<Chat>(&input.value())) return *chat;
  if (const auto* text = std::get_if<std::string>(&input.value())) {
    return {.messages = {Message::User(*text)}};
  }
  throw Invalid("only a chat can call tools; give a string or messages");
}

}  // namespace

std::vector<Tool> ToolsOf(const std::vector<Function>& functions) {
  std::vector<Tool> tools;
  tools.reserve(functions.size());
  for (const Function& function : functions) {
    const std::string& whole = function.tool.definition_json;
    tools.push_back(whole.empty() ? function.tool : Tool{.definition_json = whole});
  }
  return tools;
}

Reply RunTools(const Client& client, std::string_view model, const Input& input,
               const std::vector<Function>& functions, const ToolLoopOptions& options,
               const CallOptions& call) {
  Chat chat = ChatOf(input);
  const std::vector<Tool> tools = ToolsOf(functions);
  chat.options.tools.insert(chat.options.tools.end(), tools.begin(), tools.end());
  auto ask = [client, model = std::string(model), chat = std::move(chat)](
                 const std::vector<Message>& added, const GenerateOptions& generate,
                 const CallOptions& each) mutable {
    chat.messages.insert(chat.messages.end(), added.begin(), added.end());
    return client.Generate(model, chat, generate, each);
  };
  return Reply(std::make_unique<ToolLoop>(std::move(ask), functions, options, call));
}

Reply RunTools(const Session& session, const Input& input, const std::vector<Function>& functions,
               const ToolLoopOptions& options, const CallOptions& call) {
  auto ask = [session, input](const std::vector<Message>& added, const GenerateOptions& generate,
                              const CallOptions& each) {
    if (added.empty()) return session.Send(input, generate, each);
    // The session already holds the reply.
    return session.Send(std::vector<Message>(added.begin() + 1, added.end()), generate, each);
  };
  return Reply(std::make_unique<ToolLoop>(std::move(ask), functions, options, call));
}

}  // namespace anelm
