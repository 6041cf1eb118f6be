#include "daemon/text/chat_format.h"

#include <ctime>
#include <string_view>
#include <utility>

#include "daemon/base/files.h"
#include "daemon/text/bridge_util.h"

namespace anelmd {
namespace {

// Python's datetime.now().strftime(), which knows %f and has no time zone.
void FormatTime(int64_t unix_time, AnelmText format, char* out, size_t* size) noexcept {
  std::string c_format;
  for (std::string_view rest = FromBridge(format); !rest.empty();) {
    const std::string_view step = rest.substr(0, rest[0] == '%' ? 2 : 1);
    if (step != "%z" && step != "%Z") c_format += step == "%f" ? "000000" : step;
    rest.remove_prefix(step.size());
  }
  const auto time = static_cast<std::time_t>(unix_time);
  std::tm local{};
  const bool known = localtime_r(&time, &local) != nullptr;
  *size = known ? std::strftime(out, *size, c_format.c_str(), &local) : 0;
}

// The text keeps its placeholders.
absl::StatusOr<std::string> Render(std::string_view source, std::span<const VariableNode> variables,
                                   const Masking& masking, int64_t unix_time) {
  std::vector<AnelmNode> nodes;
  nodes.reserve(variables.size());
  for (const VariableNode& node : variables) nodes.push_back({node.kind, ToBridge(node.text)});
  const AnelmRenderRequest request{.source = ToBridge(source),
                                   .variables = nodes.data(),
                                   .node_count = nodes.size(),
                                   .masks = masking.masks.data(),
                                   .mask_count = masking.masks.size(),
                                   .unix_time = unix_time,
                                   .format_time = FormatTime};
  std::string out;
  if (anelm_template_render(&request, SinkInto(out))) return out;
  return Error(Reason::kTemplateRejected,
               "the model's chat template rejected the conversation: {}; change the messages, or "
               "send raw text",
               masking.Undo(out));
}

// Templates do not say how they want tool calls, so this tries each style on a sample and takes
// the first in which the arguments come out, neither quoted twice nor printed as Python.
ToolCallStyle FindStyle(std::string_view source,
                        const std::map<std::string, std::string>& special_tokens) {
  if (source.find("tool_calls") == std::string_view::npos) return {};
  // Mistral wants an id of nine characters.
  const std::vector<Message> sample = {
      {.role = Role::kUser, .parts = {TextPart{"question"}}},
      {.role = Role::kAssistant,
       .parts = {ToolCallPart{"call12345", "sample", R"({"key": "sample_value"})"}}},
      {.role = Role::kTool,
       .parts = {TextPart{"result"}},
       .name = "sample",
       .tool_call_id = "call12345"}};
  const TemplateOptions options = {.tools_json = {R"({"type": "function", "function": {
      "name": "sample", "description": "A sample.", "parameters": {"type": "object",
      "properties": {"key": {"type": "string", "description": "A key."}}, "required": ["key"]}}})"}};
  for (const bool null_content : {false, true}) {
    for (const bool arguments_as_text : {false, true}) {
      const ToolCallStyle style = {arguments_as_text, null_content};
      const auto variables = MakeTemplateVariables(sample, options, true, special_tokens, style);
      ANELM_CHECK(variables.ok());
      const absl::StatusOr<std::string> text = Render(source, *variables, {}, 0);
      const auto holds = [&](const char* part) { return text->find(part) != std::string::npos; };
      if (text.ok() && holds("sample_value") && !holds(R"(\"key\")") &&
          !holds("{'key': 'sample_value'}")) {
        return style;
      }
    }
  }
  return {};
}

// Some templates open the thought themselves, and some close it.
Thought ThoughtAfter(std::string_view prompt) {
  prompt = prompt.substr(0, prompt.find_last_not_of(kBlanks) + 1);
  if (prompt.ends_with(kOpenThought)) return Thought::kOpen;
  return prompt.ends_with(kCloseThought) ? Thought::kOver : Thought::kMayOpen;
}

}  // namespace

ChatFormat::ChatFormat(const TokenizerData& data, std::shared_ptr<const Tokenizer> tokenizer)
    : tokenizer_(std::move(tokenizer)),
      special_tokens_(data.special_tokens),
      capabilities_(CapabilitiesOf(data)),
      control_tokens_(tokenizer_->vocabulary(), data.chat_templates),
      default_(Load(data, "default")),
      tool_use_(Load(data, "tool_use")) {}

std::optional<ChatFormat::Template> ChatFormat::Load(const TokenizerData& data,
                                                     const char* name) const {
  const auto found = data.chat_templates.find(name);
  if (found == data.chat_templates.end() || found->second.empty()) return {};
  const std::string_view source = WithoutByteOrderMark(found->second);
  return Template{.source = std::string(source), .style = FindStyle(source, special_tokens_)};
}

absl::StatusOr<Prompt> ChatFormat::Encode(std::span<const Message> messages,
                                          const TemplateOptions& options,
                                          bool add_generation_prompt,
                                          const Opening& opening) const {
  const std::optional<Template>& chosen =
      tool_use_ && !options.tools_json.empty() ? tool_use_ : default_;
  if (!chosen) {
    return Error(Reason::kNoChatTemplate,
                 "the model has no chat template, so it cannot take messages; send raw text, or "
                 "use the model's instruct or chat version, in a recent conversion if it is GGUF");
  }
  if (messages.empty()) {
    return Error(Reason::kEmptyPrompt, "the conversation has no messages; add one");
  }
  const std::optional<bool> thinking = opening.start.empty() ? opening.thinking : false;
  ToolCallStyle style = chosen->style;
  style.short_ids = capabilities_.calls == CallFormat::kListed;
  ASSIGN_OR_RETURN(std::vector<VariableNode> variables,
                   MakeTemplateVariables(messages, options, add_generation_prompt, special_tokens_,
                                         style, thinking));
  variables.push_back({'s', VariableNode::Origin::kRequest, opening.start});
  ASSIGN_OR_RETURN(const Masking masking, control_tokens_.Mask(variables));
  const std::string start = std::move(variables.back().text);
  variables.pop_back();
  ASSIGN_OR_RETURN(std::string text, Render(chosen->source, variables, masking, options.unix_time));

  Thought thought =
      add_generation_prompt && capabilities_.reasoning ? ThoughtAfter(text) : Thought::kOver;
  // Many templates have no switch.
  if (thinking == false && thought != Thought::kOver) {
    if (thought == Thought::kMayOpen) text.append(kOpenThought).append("\n");
    text.append("\n").append(kCloseThought).append(kAfterThought);
    thought = Thought::kOver;
  }
  text += start;
  ASSIGN_OR_RETURN(std::vector<TokenId> tokens,
                   tokenizer_->EncodeMasked(text, masking.masks, masking.spelled));
  return Prompt{.text = masking.Undo(text), .tokens = std::move(tokens), .thought = thought};
}

absl::StatusOr<Prompt> ChatFormat::EncodeInfill(std::string prefix, std::string suffix) const {
  const InfillMarkers* markers = capabilities_.infill;
  if (markers == nullptr) {
    return Error(Reason::kCapabilityMissing,
                 "the model has no tokens for filling in the middle; use a code model such as "
                 "Qwen2.5-Coder, or send only the text before the gap");
  }
  VariableNode texts[] = {{'s', VariableNode::Origin::kRequest, std::move(prefix)},
                          {'s', VariableNode::Origin::kRequest, std::move(suffix)}};
  ASSIGN_OR_RETURN(const Masking masking, control_tokens_.Mask(texts));
  const std::string text = fmt::format("{}{}{}{}{}", markers->prefix, texts[0].text,
                                       markers->suffix, texts[1].text, markers->middle);
  ASSIGN_OR_RETURN(std::vector<TokenId> tokens, tokenizer_->Encode("", /*start=*/true));
  ASSIGN_OR_RETURN(const std::vector<TokenId> rest,
                   tokenizer_->EncodeMasked(text, masking.masks, masking.spelled));
  tokens.insert(tokens.end(), rest.begin(), rest.end());
  return Prompt{.text = masking.Undo(text), .tokens = std::move(tokens)};
}

}  // namespace anelmd
