#include "daemon/model/folder.h"

#include <algorithm>
#include <system_error>

#include "absl/strings/ascii.h"
#include "daemon/base/units.h"
#include "daemon/model/origin.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxJsonBytes = 16 * kMiB;
constexpr std::string_view kBlanks = " \t\r\n";

std::string_view WithoutLeadingBlanks(std::string_view text) {
  text = WithoutByteOrderMark(text);
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

// Refuses a folder whose weights are in a form that we do not read.
absl::Status CheckForOtherFormats(const fs::path& folder) {
  if (HasEntry(folder / "adapter_config.json")) {
    return Error(Reason::kModelUnsupported,
                 "{} holds a LoRA adapter, not a whole model; merge it into its base model with "
                 "PEFT's merge_and_unload() and save the result",
                 folder.string());
  }
  if (const auto names = NamesEndingWith(folder, ".gguf"); !names.empty()) {
    return Error(Reason::kModelUnsupported,
                 "{} holds its weights as GGUF; name the file itself, such as {}", folder.string(),
                 QuoteName(names.front()));
  }
  if (HasEntry(folder / "params.json") || HasEntry(folder / "consolidated.safetensors")) {
    return Error(Reason::kModelUnsupported,
                 "{} holds a checkpoint in Meta's or Mistral's own layout; use the model's "
                 "Hugging Face version, which has config.json and model.safetensors",
                 folder.string());
  }
  for (const std::string_view suffix : {".bin", ".pth", ".pt"}) {
    for (const std::string& name : NamesEndingWith(folder, suffix)) {
      if (name == "training_args.bin") continue;
      return Error(Reason::kModelUnsupported,
                   "{} holds its weights as a PyTorch pickle ({}), which anelm does not read; "
                   "load the model in transformers and call save_pretrained() to get safetensors",
                   folder.string(), QuoteName(name));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Damaged(std::string_view file, std::string_view problem) {
  return Error(Reason::kModelCorrupt, "{} {}; delete it and download it again", file, problem);
}

absl::Status CheckNotPlaceholder(std::string_view start, std::string_view file) {
  if (start.empty()) return Damaged(file, "is empty");
  std::string words(WithoutLeadingBlanks(start).substr(0, 32));
  absl::AsciiStrToLower(&words);
  if (words.starts_with("version https://git-lfs")) {
    return Error(Reason::kModelCorrupt,
                 "{} is a Git LFS pointer, not the file itself; install Git LFS and run "
                 "`git lfs pull` in its folder",
                 file);
  }
  if (words.starts_with("<!doctype html") || words.starts_with("<html")) {
    return Error(Reason::kModelCorrupt,
                 "{} is an HTML page, not the file itself; download it again from its /resolve/ "
                 "address, signed in if the model is gated",
                 file);
  }
  return absl::OkStatus();
}

absl::Status CheckTextContent(std::string_view text, std::string_view file) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return Error(Reason::kModelCorrupt, "{} is saved as UTF-16; save it as UTF-8", file);
  }
  return CheckNotPlaceholder(WithoutLeadingBlanks(text), file);
}

bool HasEntry(const fs::path& path) {
  std::error_code error;
  return fs::symlink_status(path, error).type() != fs::file_type::not_found;
}

std::vector<std::string> NamesEndingWith(const fs::path& folder, std::string_view suffix) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename().string();
    if (name.ends_with(suffix) && !name.starts_with('.')) names.push_back(std::move(name));
  }
  std::sort(names.begin(), names.end());
  return names;
}

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenModelFile(const fs::path& path) {
  std::error_code error;
  const fs::file_type type = fs::status(path, error).type();
  if (type == fs::file_type::not_found && HasEntry(path)) {
    return Error(Reason::kModelCorrupt,
                 "{} is a link to {}, which is not there; download the model again, or copy it "
                 "with `cp -RL` so that links are followed",
                 path.string(), QuoteName(fs::read_symlink(path, error).string()));
  }
  if (type == fs::file_type::not_found) {
    return Error(Reason::kModelCorrupt, "{} is missing; download the model again", path.string());
  }
  if (!error && type != fs::file_type::regular) {
    return Damaged(path.string(), "is not a regular file");
  }
  return OpenWithOrigin(path);
}

absl::StatusOr<std::string> ReadModelText(const fs::path& path, int64_t max_bytes) {
  ASSIGN_OR_RETURN(const auto file, OpenModelFile(path));
  if (file->size() > max_bytes) {
    return Damaged(path.string(), fmt::format("holds {}, over the limit of {}",
                                              FormatBytes(file->size()), FormatBytes(max_bytes)));
  }
  std::string text(file->size(), '\0');
  RETURN_IF_ERROR(file->ReadAt(0, std::as_writable_bytes(std::span(text))));
  RETURN_IF_ERROR(CheckTextContent(text, path.string()));
  text.erase(0, text.size() - WithoutByteOrderMark(text).size());
  return text;
}

absl::StatusOr<Json> ReadOptionalJson(const fs::path& path) {
  if (!HasEntry(path)) return Json();
  ASSIGN_OR_RETURN(const std::string text, ReadModelText(path, kMaxJsonBytes));
  return Json::ParseObject(text, path.string());
}

absl::Status ExplainMissingConfig(const fs::path& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error)) {
    return Error(Reason::kModelNotFound,
                 "{} is not a folder; name a GGUF file, or the folder that holds the model's "
                 "config.json",
                 folder.string());
  }
  if (HasEntry(folder / "model.safetensors") || HasEntry(folder / "model.safetensors.index.json")) {
    return Error(Reason::kModelCorrupt,
                 "{} has weights but no config.json; copy that file from the model's repository",
                 folder.string());
  }
  RETURN_IF_ERROR(CheckForOtherFormats(folder));
  return Error(Reason::kModelNotFound, "{} has no config.json; name {}", folder.string(),
               HasEntry(folder / "snapshots") ? "one of the folders under its snapshots/"
                                              : "the folder that holds the model's own files");
}

absl::Status ExplainMissingTokenizer(const fs::path& folder) {
  for (const std::string_view older : {"tokenizer.model", "vocab.json", "tekken.json"}) {
    if (!HasEntry(folder / older)) continue;
    return Error(Reason::kModelUnsupported,
                 "{} has {} but no tokenizer.json, which anelm needs; write one with "
                 "transformers: AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
                 folder.string(), older);
  }
  // A GGUF file carries its own tokenizer, so the format is then the real obstacle.
  if (!NamesEndingWith(folder, ".gguf").empty()) RETURN_IF_ERROR(CheckForOtherFormats(folder));
  return Error(Reason::kModelCorrupt,
               "{} has no tokenizer.json; copy the tokenizer files from the model's repository, "
               "or from the model that it was tuned from",
               folder.string());
}

absl::Status ExplainMissingWeights(const fs::path& folder) {
  for (const std::string& name : NamesEndingWith(folder, ".safetensors")) {
    if (!name.starts_with("model-")) continue;
    return Error(Reason::kModelCorrupt,
                 "{} has the shard {} but no model.safetensors.index.json; copy that file from "
                 "the model's repository",
                 folder.string(), QuoteName(name));
  }
  RETURN_IF_ERROR(CheckForOtherFormats(folder));
  return Error(Reason::kModelCorrupt,
               "{} has neither model.safetensors nor model.safetensors.index.json; download the "
               "model's weights into it",
               folder.string());
}

}  // namespace anelmd
