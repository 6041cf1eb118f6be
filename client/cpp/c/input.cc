#include <new>
#include <string>
#include <variant>
#include <vector>

#include "client/cpp/c/handles.h"

using anelm::Message;
using anelm::c::Edit;
using anelm::c::Refuse;
using anelm::c::Required;
using anelm::c::Text;

namespace anelm::c {

Input InputOf(const anelm_input* input) {
  const anelm_input& checked = Checked(Required(input, "the input"));
  return checked.other ? *checked.other : Input(checked.messages);
}

Input OneShotInput(const Input& input, const TemplateOptions& options) {
  if (const auto* text = std::get_if<std::string>(&input.value())) {
    return Chat{{Message::User(*text)}, options};
  }
  const auto* chat = std::get_if<Chat>(&input.value());
  return chat != nullptr ? Input(Chat{chat->messages, options}) : input;
}

}  // namespace anelm::c

namespace {

template <typename Make>
anelm_input* NewOther(const Make& make) noexcept {
  anelm_input* input = anelm_input_new();
  Edit(input, [&](anelm_input& made) { made.other = make(); });
  return input;
}

template <typename Body>
void EditMessages(anelm_input* input, const Body& body) noexcept {
  Edit(input, [&](anelm_input& edited) {
    if (edited.other) Refuse("this input cannot take messages; make one with anelm_input_new()");
    body(edited.messages);
  });
}

}  // namespace

anelm_input* anelm_input_new() { return new (std::nothrow) anelm_input; }

anelm_input* anelm_input_new_raw(const char* text) {
  return NewOther([&] { return anelm::RawText{Text(text, "the text")}; });
}

anelm_input* anelm_input_new_tokens(const int32_t* ids, size_t count) {
  return NewOther([&] {
    if (count > 0) Required(ids, "the array of ids");
    return anelm::Tokens{std::vector<anelm::TokenId>(ids, ids + count)};
  });
}

anelm_input* anelm_input_new_infill(const char* prefix, const char* suffix) {
  return NewOther(
      [&] { return anelm::Infill{Text(prefix, "the prefix"), Text(suffix, "the suffix")}; });
}

void anelm_input_free(anelm_input* input) { delete input; }

void anelm_input_add_message(anelm_input* input, anelm_role role, const char* text) {
  EditMessages(input, [&](std::vector<Message>& messages) {
    messages.push_back({static_cast<anelm::Role>(role), Text(text, "a message's text")});
  });
}

void anelm_input_add_tool_result(anelm_input* input, const char* call_id, const char* text) {
  EditMessages(input, [&](std::vector<Message>& messages) {
    anelm::ToolCall answered{.id = Text(call_id, "a call's id")};
    for (const Message& message : messages) {
      for (const anelm::ToolCall& call : message.tool_calls) {
        if (call.id == answered.id) answered.name = call.name;
      }
    }
    messages.push_back(Message::ToolResult(answered, Text(text, "a tool's result")));
  });
}

void anelm_input_add_reply(anelm_input* input, const anelm_reply* reply) {
  EditMessages(input, [&](std::vector<Message>& messages) {
    if (!Required(reply, "the reply").result) {
      Refuse("the reply that was added had not ended; call anelm_reply_wait() first");
    }
    messages.insert(messages.end(), reply->messages.begin(), reply->messages.end());
  });
}
