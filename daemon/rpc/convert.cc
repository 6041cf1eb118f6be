#include "daemon/rpc/convert.h"

#include "daemon/text/tools.h"

namespace anelmd {
namespace {

constexpr int64_t kMaxMessages = 1 << 14;
constexpr int64_t kMaxParts = 1 << 17;

constexpr std::pair<Role, v1::Role> kRoles[] = {{Role::kSystem, v1::ROLE_SYSTEM},
                                                {Role::kUser, v1::ROLE_USER},
                                                {Role::kAssistant, v1::ROLE_ASSISTANT},
                                                {Role::kTool, v1::ROLE_TOOL}};

absl::StatusOr<Message> MessageFrom(const v1::Message& proto) {
  const auto* role = std::ranges::find(kRoles, proto.role(), &std::pair<Role, v1::Role>::second);
  if (role == std::end(kRoles)) {
    return Error(Reason::kInvalidRequest, "it has no role; give system, user, assistant or tool");
  }
  Message message{.role = role->first, .name = proto.name(), .tool_call_id = proto.tool_call_id()};
  for (const v1::Part& part : proto.parts()) {
    if (part.kind_case() == v1::Part::kText) {
      message.parts.emplace_back(TextPart{part.text()});
    } else if (part.kind_case() == v1::Part::KIND_NOT_SET) {
      return Error(Reason::kInvalidRequest,
                   "it has a part of no kind that this daemon knows; give text, reasoning or a "
                   "tool call");
    } else if (message.role != Role::kAssistant) {
      return Error(Reason::kInvalidRequest,
                   "only the assistant has reasoning or tool calls; give text, or change the role");
    } else if (part.kind_case() == v1::Part::kReasoning) {
      message.parts.emplace_back(ReasoningPart{part.reasoning()});
    } else {
      const v1::ToolCall& call = part.tool_call();
      message.parts.emplace_back(ToolCallPart{call.id(), call.name(), call.arguments_json()});
    }
  }
  return message;
}

absl::StatusOr<std::string> ToolFrom(const v1::Tool& tool) {
  if (tool.definition_json().empty()) {
    return ToolDefinition(tool.name(), tool.description(), tool.parameters_json());
  }
  if (!tool.name().empty() || !tool.description().empty() || !tool.parameters_json().empty()) {
    return Error(Reason::kInvalidRequest, "it has definition_json and other fields; give just one");
  }
  return tool.definition_json();
}

absl::StatusOr<TemplateOptions> OptionsFrom(const v1::TemplateOptions& proto) {
  constexpr int64_t kEndOfYear9999 = 253402300799;
  TemplateOptions options{{}, proto.variables_json(), proto.time().seconds()};
  if (proto.has_time() && (options.unix_time <= 0 || options.unix_time > kEndOfYear9999)) {
    return Error(Reason::kInvalidRequest, "the template's time is {} s; give one from 1970 to 9999",
                 options.unix_time);
  }
  for (const v1::Tool& tool : proto.tools()) {
    auto json = ToolFrom(tool);
    if (!json.ok()) {
      return WithContext(json.status(), fmt::format("tools[{}]", options.tools_json.size()));
    }
    options.tools_json.push_back(*std::move(json));
  }
  return options;
}

}  // namespace

absl::StatusOr<Priority> FromProto(v1::Priority priority, Priority by_default) {
  switch (priority) {
    case v1::PRIORITY_UNSPECIFIED:
      return by_default;
    case v1::PRIORITY_INTERACTIVE:
      return Priority::kInteractive;
    case v1::PRIORITY_NORMAL:
      return Priority::kNormal;
    case v1::PRIORITY_BACKGROUND:
      return Priority::kBackground;
    default:
      return Error(Reason::kInvalidRequest,
                   "this daemon knows no priority {}; give interactive, normal or background",
                   static_cast<int>(priority));
  }
}

absl::StatusOr<ChatInput> FromProto(const google::protobuf::RepeatedPtrField<v1::Message>& messages,
                                    const v1::TemplateOptions* options) {
  int64_t parts = 0;
  for (const v1::Message& proto : messages) parts += proto.parts_size();
  if (messages.size() > kMaxMessages || parts > kMaxParts) {
    return Error(Reason::kInvalidRequest,
                 "the request has {} messages in {} parts; send at most {} in {}, or join them",
                 messages.size(), parts, kMaxMessages, kMaxParts);
  }
  ChatInput chat;
  for (const v1::Message& proto : messages) {
    auto message = MessageFrom(proto);
    if (!message.ok()) {
      return WithContext(message.status(), fmt::format("messages[{}]", chat.messages.size()));
    }
    chat.messages.push_back(*std::move(message));
  }
  if (options != nullptr) {
    ASSIGN_OR_RETURN(chat.options, OptionsFrom(*options));
  }
  return chat;
}

absl::StatusOr<Input> FromProto(const v1::Input& input) {
  switch (input.kind_case()) {
    case v1::Input::kChat: {
      const v1::Chat& proto = input.chat();
      ASSIGN_OR_RETURN(ChatInput chat, FromProto(proto.messages(),
                                                 proto.has_options() ? &proto.options() : nullptr));
      return Input(std::move(chat));
    }
    case v1::Input::kText:
      return Input(RawText{input.text()});
    case v1::Input::kTokens:
      return Input(std::vector<TokenId>(input.tokens().ids().begin(), input.tokens().ids().end()));
    case v1::Input::kInfill:
      return Input(InfillInput{input.infill().prefix(), input.infill().suffix()});
    case v1::Input::KIND_NOT_SET:
      break;
  }
  return Input();
}

void ToProto(const Message& message, v1::Message& out) {
  out.set_id(message.id);
  out.set_role(std::ranges::find(kRoles, message.role, &std::pair<Role, v1::Role>::first)->second);
  out.set_name(message.name);
  out.set_tool_call_id(message.tool_call_id);
  for (const Part& part : message.parts) {
    v1::Part& proto = *out.add_parts();
    if (const auto* text = std::get_if<TextPart>(&part)) proto.set_text(text->text);
    if (const auto* thought = std::get_if<ReasoningPart>(&part)) proto.set_reasoning(thought->text);
    if (const auto* call = std::get_if<ToolCallPart>(&part)) {
      proto.mutable_tool_call()->set_id(call->id);
      proto.mutable_tool_call()->set_name(call->name);
      proto.mutable_tool_call()->set_arguments_json(call->arguments_json);
    }
  }
}

void ToProto(const TemplateOptions& options, v1::TemplateOptions& out) {
  for (const std::string& tool : options.tools_json) out.add_tools()->set_definition_json(tool);
  out.set_variables_json(options.variables_json);
  out.mutable_time()->set_seconds(options.unix_time);
}

void ToProto(const Progress& progress, v1::Progress& out) {
  switch (progress.stage) {
    case Progress::Stage::kDownloading:
      out.set_stage(v1::STAGE_DOWNLOADING);
      break;
    case Progress::Stage::kLoading:
      out.set_stage(v1::STAGE_LOADING);
      break;
    case Progress::Stage::kReadingPrompt:
      out.set_stage(v1::STAGE_READING_PROMPT);
      break;
    case Progress::Stage::kCompiling:
      out.set_stage(v1::STAGE_COMPILING);
      break;
    case Progress::Stage::kChecking:
      out.set_stage(v1::STAGE_CHECKING);
      break;
  }
  out.set_done(progress.done);
  out.set_total(progress.total);
  out.set_item(progress.item);
}

}  // namespace anelmd
