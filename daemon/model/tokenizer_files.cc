#include "daemon/model/tokenizer_files.h"

#include "absl/strings/str_replace.h"
#include "daemon/base/units.h"
#include "daemon/model/folder.h"
#include "daemon/model/json.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;
using TextByName = std::map<std::string, std::string>;

constexpr int64_t kMaxTokenizerBytes = 128 * kMiB;
constexpr int64_t kMaxTemplateBytes = kMiB;
constexpr size_t kMaxExtraTemplates = 64;

// The tokens that transformers' tokenizer classes assume where the files name none.
TextByName ClassDefaults(std::string_view name) {
  constexpr const char* kEnd = "<|endoftext|>";
  if (name.ends_with("Fast")) name.remove_suffix(4);
  if (name == "LlamaTokenizer") {
    return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  }
  if (name == "GPT2Tokenizer") {
    return {{"bos_token", kEnd}, {"eos_token", kEnd}, {"unk_token", kEnd}};
  }
  if (name == "Qwen2Tokenizer") {
    return {{"eos_token", kEnd}, {"pad_token", kEnd}, {"unk_token", kEnd}};
  }
  return {};
}

// A token is a string, an object with its content, or null to say that there is none.
void SetToken(std::string_view name, const Json& token, TextByName& tokens) {
  if (const auto spelling = (token.is_object() ? token["content"] : token).AsString()) {
    tokens[std::string(name)] = *spelling;
  } else if (!token.has_value()) {
    tokens.erase(std::string(name));
  }
}

void SetTokens(const Json& file, TextByName& tokens) {
  for (const auto& [name, token] : file.Members()) {
    if (name.ends_with("_token")) SetToken(name, token, tokens);
  }
  for (const auto& [name, token] : file["extra_special_tokens"].Members()) {
    SetToken(name, token, tokens);
  }
}

absl::StatusOr<TextByName> ReadSpecialTokens(const fs::path& folder, const Json& config) {
  TextByName tokens = ClassDefaults(config["tokenizer_class"].AsString().value_or(""));
  SetTokens(config, tokens);
  // The map is the older file. It overrides a config of its own age, and a newer one hides it.
  if (!config["added_tokens_decoder"].present()) {
    ASSIGN_OR_RETURN(const Json map, ReadOptionalJson(folder / "special_tokens_map.json"));
    SetTokens(map, tokens);
  }
  return tokens;
}

// With line ends as Python's text mode gives them.
absl::StatusOr<std::string> ReadTemplateFile(const fs::path& path) {
  ASSIGN_OR_RETURN(const std::string source, ReadModelText(path, kMaxTemplateBytes));
  return absl::StrReplaceAll(source, {{"\r\n", "\n"}, {"\r", "\n"}});
}

absl::StatusOr<TextByName> ReadTemplateFiles(const fs::path& folder) {
  TextByName templates;
  if (const fs::path path = folder / "chat_template.jinja"; HasEntry(path)) {
    ASSIGN_OR_RETURN(templates["default"], ReadTemplateFile(path));
  }
  const fs::path extras = folder / "additional_chat_templates";
  const std::vector<std::string> names = NamesEndingWith(extras, ".jinja");
  if (names.size() > kMaxExtraTemplates) {
    return Error(Reason::kModelUnsupported,
                 "{} holds {} templates, over the limit of {}; remove those that you do not use",
                 extras.string(), names.size(), kMaxExtraTemplates);
  }
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(templates[fs::path(name).stem().string()], ReadTemplateFile(extras / name));
  }
  return templates;
}

// A chat_template value is one source, a list of names and sources, or an object of them.
absl::StatusOr<TextByName> TemplatesIn(const Json& file, const fs::path& path) {
  const Json value = file["chat_template"];
  TextByName templates;
  if (!value.truthy()) return templates;
  auto named = value.Members();
  for (const Json& entry : value.Elements()) {
    named.emplace_back(entry["name"].AsString().value_or(""), entry["template"]);
  }
  if (named.empty()) named.emplace_back("default", value);
  for (const auto& [name, source] : named) {
    if (name.empty() || !source.AsString()) {
      return Damaged(path.string(), "has a chat_template that is neither text nor named texts");
    }
    templates[std::string(name)] = *source.AsString();
  }
  return templates;
}

absl::StatusOr<TextByName> ReadChatTemplates(const fs::path& folder, const Json& config) {
  ASSIGN_OR_RETURN(TextByName templates, ReadTemplateFiles(folder));
  if (!templates.empty()) return templates;
  ASSIGN_OR_RETURN(templates, TemplatesIn(config, folder / "tokenizer_config.json"));
  if (!templates.empty()) return templates;
  // In transformers only processors read this file, so it never overrides the tokenizer's own.
  const fs::path legacy_path = folder / "chat_template.json";
  ASSIGN_OR_RETURN(const Json legacy, ReadOptionalJson(legacy_path));
  return TemplatesIn(legacy, legacy_path);
}

}  // namespace

absl::StatusOr<TokenizerData> ReadTokenizerFiles(const fs::path& folder) {
  const fs::path path = folder / "tokenizer.json";
  if (!HasEntry(path)) return ExplainMissingTokenizer(folder);
  TokenizerData data;
  ASSIGN_OR_RETURN(data.tokenizer_json, ReadModelText(path, kMaxTokenizerBytes));
  ASSIGN_OR_RETURN(const Json config, ReadOptionalJson(folder / "tokenizer_config.json"));
  data.tokenizer_config_json = config.Text();
  ASSIGN_OR_RETURN(data.special_tokens, ReadSpecialTokens(folder, config));
  ASSIGN_OR_RETURN(data.chat_templates, ReadChatTemplates(folder, config));
  return data;
}

}  // namespace anelmd
